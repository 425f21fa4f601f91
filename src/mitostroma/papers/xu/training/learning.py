"""Training the network: greedily layer by layer, a coarse and a fine sweep, and then all layers at length."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import JsonValue
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mitostroma.models.cascade import judge
from mitostroma.papers.xu.training.examples import VAL_REGIONS, SubImages
from mitostroma.papers.xu.training.network import FEATURE_COUNT, fit_to_inputs, hidden_layers, softmax_layer
from mitostroma.papers.xu.training.settings import XuSettings
from mitostroma.training.loop import Stage, as_batch, clip_gradients, fit, predictor
from mitostroma.training.run import Arrays, Run


class Rates(NamedTuple):
    learning_rate: float
    weight_decay: float


MIDDLE_RATES = {"sgd": Rates(0.01, 1e-3), "adamw": Rates(1e-3, 5e-2)}
OPTIMIZERS: dict[str, Any] = {"sgd": partial(torch.optim.SGD, momentum=0.9), "adamw": torch.optim.AdamW}
# Powers of ten to try around the best rates so far, and the length of a trial in `sweep_steps`.
SWEEP = {
    "coarse": ([(0, 0), (-1, 0), (0.5, -1), (-0.5, 1), (0.5, 1)], 1),
    "fine": ([(0, 0), (-0.3, 0.3), (0.3, -0.3)], 3),
}
TRIAL_VAL_REGIONS = 1500
EXPORT_S = 10


class Lesson:
    """What the network learns from, which is the same for both classifiers."""

    def __init__(self, run: Run, settings: XuSettings, train: SubImages, val: SubImages | None) -> None:
        if not val:
            run.say("No val row has these labels, so some training cases are held out to tune the network.")
            kept, held = train.folds_by_case(5)[0]
            train, val = train[kept], train[held[:VAL_REGIONS]]
        deadline = run.deadline.sooner(EXPORT_S).share(0.9 if run.method.endswith("smc") else 0.7)
        self.run, self.settings, self.train, self.val = replace(run, deadline=deadline), settings, train, val

    def train_network(self) -> tuple[nn.Sequential, nn.Linear, dict[str, JsonValue]]:
        """Return the layers that give the features, the softmax layer on them, and what the sweep found."""
        settings = self.settings
        learning_rate, weight_decay = MIDDLE_RATES[settings.optimizer]
        rates = Rates(settings.learning_rate or learning_rate, settings.weight_decay or weight_decay)
        layers, head = self._layer_by_layer(rates)
        network = nn.Sequential(layers, head)
        trials: list[JsonValue] = []
        for name in SWEEP if settings.sweep_steps else ():
            losses = self._sweep(network, name, rates)
            rates = min(losses, key=losses.__getitem__)
            trials += [{"round": name, **each._asdict(), "val_loss": loss} for each, loss in losses.items()]
        stage = Stage(name="network", steps=settings.steps, share=1, readings=8, keep_best="val loss")
        self._fit(self.run, stage, network, rates)
        return layers, head, {**rates._asdict(), "sweep": trials}

    def _layer_by_layer(self, rates: Rates) -> tuple[nn.Sequential, nn.Linear]:
        """Train each layer on the fixed ones below it, under a softmax of its own."""
        sample = as_batch(self.train.images[:512], self.run.device)
        torch.manual_seed(self.run.seed)
        layers = hidden_layers(self.settings.activation, sample).to(self.run.device)
        head = softmax_layer(FEATURE_COUNT)
        for depth in range(1, len(layers)):
            with torch.no_grad():
                fit_to_inputs(layers[depth], layers[:depth](sample))
                outputs = layers[: depth + 1](sample[:1])
            if steps := self.settings.layer_steps:
                # A convolution is judged by its maps' means: where in a region a texture lies says nothing.
                pooling = [nn.AdaptiveAvgPool2d(1), nn.Flatten()] if outputs.ndim == 4 else []
                head = softmax_layer(outputs.shape[1])
                layers[:depth].requires_grad_(False)
                stage = Stage(name=f"layer {depth}", steps=steps, share=0.04, readings=4)
                self._fit(self.run, stage, nn.Sequential(layers[: depth + 1], *pooling, head), rates)
        return layers.requires_grad_(True), head

    def _sweep(self, network: nn.Module, name: str, middle: Rates) -> dict[Rates, float]:
        """Return the validation loss after a short training of a copy, for each of one round's rates."""
        powers, steps = SWEEP[name][0], SWEEP[name][1] * self.settings.sweep_steps
        candidates = [Rates(*rates) for rates in (np.array(middle) * 10.0 ** np.array(powers)).tolist()]

        def try_all() -> Arrays:
            run, losses = replace(self.run, deadline=self.run.deadline.share(0.2)), []
            for index, rates in enumerate(run.deadline.limit(candidates)):
                # Every trial gets the same time, and so about the same steps, when time is what limits them.
                share = 0.7 / (len(candidates) - index)
                stage = Stage(name=f"{name} {index + 1}", steps=steps, share=share, readings=1)
                self._fit(run, stage, trial := copy.deepcopy(network), rates)
                losses.append(_validate(run, trial, self.val[:TRIAL_VAL_REGIONS])["val loss"])
                del run.curves[stage.name]  # one point makes no curve
            return {"losses": np.array(losses)}

        losses = self.run.remember(f"{name}-sweep", try_all)["losses"].tolist()
        return dict(zip(candidates, losses, strict=False))

    def _fit(self, run: Run, stage: Stage, network: nn.Module, rates: Rates) -> None:
        settings, device = self.settings, run.device
        weights = [weight for weight in network.to(device).parameters() if weight.requires_grad]
        kind = OPTIMIZERS[settings.optimizer]
        optimizer = kind(weights, rates.learning_rate, weight_decay=rates.weight_decay, fused=True)
        clip_gradients(optimizer, weights)  # the sweep's highest rate must lose its trial, not end the run

        def batch_loss(random: np.random.Generator) -> Tensor:
            batch = self.train[random.integers(len(self.train), size=settings.batch_size)]
            images = as_batch(batch.images, device)
            logits = network(_augmented(images, random) if settings.augment else images)
            return cross_entropy(logits, torch.from_numpy(batch.classes).to(device))

        validate = partial(_validate, run, network, self.val)
        fit(run, stage, network, optimizer, batch_loss, validate if stage.keep_best else dict)


def _augmented(images: Tensor, random: np.random.Generator) -> Tensor:
    """Turn and mirror the batch, and change each image's depth of stain and its hue a little."""
    images = images.rot90(int(random.integers(4)), (2, 3)).flip([2] * int(random.integers(2)))
    depth = torch.randn(len(images), 1, 1, 1) * 0.15 + torch.randn(len(images), 3, 1, 1) * 0.05
    stained = 255 - (255 - images) * depth.exp().to(images.device)
    return stained.contiguous(memory_format=torch.channels_last)


def _validate(run: Run, network: nn.Module, val: SubImages) -> dict[str, float]:
    logits = torch.from_numpy(judge(predictor(network, run.device), val.images)).reshape(len(val), -1)
    classes = torch.from_numpy(val.classes)
    wrong = logits.argmax(dim=1) != classes
    return {"val loss": cross_entropy(logits, classes).item(), "val error": wrong.float().mean().item()}
