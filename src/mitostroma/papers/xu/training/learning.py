"""Training the network: greedily layer by layer, a coarse and a fine sweep, and then all layers at length."""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mitostroma.papers.xu.training.examples import Examples
from mitostroma.papers.xu.training.network import FEATURE_COUNT, fit_to_inputs, hidden_layers, softmax_layer
from mitostroma.papers.xu.training.settings import Settings
from mitostroma.training.loop import Stage, as_batch, fit, mixed_precision
from mitostroma.training.run import Arrays, Run


class Rates(NamedTuple):
    learning_rate: float
    weight_decay: float


MIDDLE_RATES = {"sgd": Rates(0.01, 1e-3), "adamw": Rates(1e-3, 5e-2)}
# Powers of ten to try around the best rates so far, and the length of a trial in `sweep_steps`.
SWEEP = {
    "coarse": ([(0, 0), (-1, 0), (0.5, -1), (-0.5, 1), (0.5, 1)], 1),
    "fine": ([(0, 0), (-0.3, 0.3), (0.3, -0.3)], 3),
}
TRIAL_VAL_REGIONS = 1500


@dataclass(frozen=True)
class Lesson:
    run: Run
    settings: Settings
    train: Examples
    val: Examples


def train_network(lesson: Lesson) -> tuple[nn.Sequential, nn.Linear, dict[str, JsonValue]]:
    """Return the layers that give the features, the softmax layer on them, and what the sweep found."""
    settings = lesson.settings
    middle = MIDDLE_RATES[settings.optimizer]
    rates = Rates(
        settings.learning_rate or middle.learning_rate, settings.weight_decay or middle.weight_decay
    )
    layers, head = _layer_by_layer(lesson, rates)
    network = nn.Sequential(layers, head)
    trials: list[JsonValue] = []
    for name in SWEEP if settings.sweep_steps else ():
        results = _sweep(lesson, network, name, rates)
        rates = min(results, key=results.__getitem__)
        trials += [{"round": name, **tried._asdict(), "val_loss": loss} for tried, loss in results.items()]
    stage = Stage(name="network", steps=settings.steps, share=1, readings=8, keep_best="val loss")
    _fit(lesson, stage, network, rates, validated=True)
    return layers, head, {**rates._asdict(), "sweep": trials}


def _layer_by_layer(lesson: Lesson, rates: Rates) -> tuple[nn.Sequential, nn.Linear]:
    """Train each layer on the fixed ones below it, under a softmax of its own."""
    run, settings = lesson.run, lesson.settings
    sample = as_batch(lesson.train.images[:512], run.device)
    torch.manual_seed(run.seed)
    layers = hidden_layers(settings.activation, sample).to(run.device)
    head = softmax_layer(FEATURE_COUNT)
    for depth in range(1, len(layers)):
        with torch.no_grad():
            fit_to_inputs(layers[depth], layers[:depth](sample))
            outputs = layers[: depth + 1](sample[:1])
        if settings.layer_steps:
            # A convolution is judged by its maps' means: where in a region a texture lies says nothing.
            pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()] if outputs.ndim == 4 else []
            head = softmax_layer(outputs.shape[1])
            layers[:depth].requires_grad_(False)
            stage = Stage(name=f"layer {depth}", steps=settings.layer_steps, share=0.04, readings=4)
            _fit(lesson, stage, nn.Sequential(layers[: depth + 1], *pooling, head), rates)
    return layers.requires_grad_(True), head


def _sweep(lesson: Lesson, network: nn.Module, name: str, middle: Rates) -> dict[Rates, float]:
    """Return the validation loss after a short training of a copy, for each of one round's rates."""
    powers, length = SWEEP[name]
    candidates = np.array(middle) * 10.0 ** np.array(powers)

    def try_all() -> Arrays:
        deadline, losses = lesson.run.deadline.share(0.2), []
        for index, rates in enumerate(deadline.limit(candidates.tolist())):
            # Every trial gets the same time, and so about the same steps, when time is what limits them.
            share = 0.7 / (len(candidates) - index)
            stage = Stage(
                name=f"{name} {index + 1}",
                steps=length * lesson.settings.sweep_steps,
                share=share,
                readings=1,
            )
            trial = copy.deepcopy(network)
            _fit(replace(lesson, run=replace(lesson.run, deadline=deadline)), stage, trial, Rates(*rates))
            losses.append(_validate(lesson.run, trial, lesson.val[:TRIAL_VAL_REGIONS])["val loss"])
            del lesson.run.curves.stages[stage.name]  # one point makes no curve
        return {"losses": np.array(losses)}

    losses = lesson.run.remember(f"{name}-sweep", try_all)["losses"].tolist()
    return {Rates(*rates): loss for rates, loss in zip(candidates.tolist(), losses, strict=False)}


def _fit(lesson: Lesson, stage: Stage, network: nn.Module, rates: Rates, *, validated: bool = False) -> None:
    run, settings = lesson.run, lesson.settings
    weights = [weight for weight in network.to(run.device).parameters() if weight.requires_grad]
    optimizer: torch.optim.Optimizer
    if settings.optimizer == "sgd":
        optimizer = torch.optim.SGD(
            weights, rates.learning_rate, 0.9, weight_decay=rates.weight_decay, fused=True
        )
    else:
        optimizer = torch.optim.AdamW(
            weights, rates.learning_rate, weight_decay=rates.weight_decay, fused=True
        )

    def clip(*_: object) -> None:  # the sweep's highest rate must lose its trial, not end the run
        nn.utils.clip_grad_norm_(weights, 2)

    def batch_loss(random: np.random.Generator) -> Tensor:
        batch = lesson.train[random.integers(len(lesson.train), size=settings.batch_size)]
        images = as_batch(batch.images, run.device)
        logits = network(_augmented(images, random) if settings.augment else images)
        return cross_entropy(logits, torch.from_numpy(batch.classes).to(run.device))

    optimizer.register_step_pre_hook(clip)
    fit(
        run,
        stage,
        network,
        optimizer,
        batch_loss,
        lambda: _validate(run, network, lesson.val) if validated else {},
    )


def _augmented(images: Tensor, random: np.random.Generator) -> Tensor:
    """Turn and mirror the batch, and change each image's depth of stain and its hue a little."""
    images = images.rot90(int(random.integers(4)), (2, 3)).flip([2] * int(random.integers(2)))
    depth = torch.randn(len(images), 1, 1, 1) * 0.15 + torch.randn(len(images), 3, 1, 1) * 0.05
    return (255 - (255 - images) * depth.exp().to(images.device)).contiguous(
        memory_format=torch.channels_last
    )


def _validate(run: Run, network: nn.Module, val: Examples) -> dict[str, float]:
    with torch.no_grad(), mixed_precision(run.device):
        batches = [as_batch(val.images[start : start + 256], run.device) for start in range(0, len(val), 256)]
        logits = torch.cat([network(batch) for batch in batches]).float().cpu()
    classes = torch.from_numpy(val.classes)
    wrong = logits.argmax(dim=1) != classes
    return {"val loss": cross_entropy(logits, classes).item(), "val error": wrong.float().mean().item()}
