"""The one training loop: schedule, mixed precision, checkpoints, curves and early stopping."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from mitostroma.errors import MitostromaError
from mitostroma.files import atomic_path
from mitostroma.training.curves import Reading
from mitostroma.training.run import Run

CHECKPOINT_EVERY_S = 20
STEEPEST_GRADIENT = 2

BatchLoss = Callable[[np.random.Generator], Tensor]  # draws a batch, and runs the network on it


def warm_cosine(done: float) -> float:
    """Return the learning rate's factor, by the fraction of a stage that is done."""
    return min(0.02 + done / 0.04, 1) * (0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)


@dataclass(frozen=True, kw_only=True)
class Stage:
    """It ends after `steps`, or when it has used `share` of the run's time left, whichever is first."""

    name: str
    steps: int
    share: float
    readings: int  # points on the curves, at each of which `validate` runs
    keep_best: str | None = None  # the measure of `validate` whose lowest value picks the weights
    patience: int | None = None  # readings without a new best before stopping
    freeze_norms: bool = False  # keep batch norms' statistics, for fine-tuning on few images


@dataclass
class _Position:
    step: int = 0
    done: float = 0
    readings: list[Reading] = field(default_factory=list)
    best_value: float = math.inf
    best_weights: dict[str, Tensor] | None = None
    since_best: int = 0


def as_batch(images: NDArray[Any], device: torch.device) -> Tensor:
    """Turn (count, rows, columns, channels) into floats, channels-last in memory: twice as fast on a CPU."""
    return torch.from_numpy(np.ascontiguousarray(images)).to(device).permute(0, 3, 1, 2).float()


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 only where the hardware has it: emulated, it is several times slower than float."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def outputs_of(network: nn.Module, device: torch.device, batch: NDArray[Any]) -> list[NDArray[np.float32]]:
    """Run a network like an exported graph."""
    network.eval()
    with torch.no_grad(), mixed_precision(device):
        outputs = network(torch.from_numpy(batch).to(device).contiguous(memory_format=torch.channels_last))
    return [np.asarray(each.float().cpu()) for each in (outputs if isinstance(outputs, tuple) else [outputs])]


@contextmanager
def partly_back(kept: float, *networks: nn.Module) -> Iterator[None]:
    """Keep a share of what is learnt within: half has most of its gain, at no loss elsewhere.

    See Wortsman et al. 2022.
    """
    weights = [values for network in networks for values in network.parameters()]
    before = [values.detach().clone() for values in weights]
    yield
    for values, earlier in zip(weights, before, strict=True):
        values.data.lerp_(earlier.to(values.device), 1 - kept)


def clip_gradients(optimizer: Optimizer, weights: list[nn.Parameter]) -> None:
    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(weights, STEEPEST_GRADIENT)

    optimizer.register_step_pre_hook(clip)


def predictor(network: nn.Module, device: torch.device) -> Callable[[NDArray[Any]], NDArray[np.float32]]:
    return lambda batch: outputs_of(network, device, batch)[0]


def fit(
    run: Run,
    stage: Stage,
    network: nn.Module,
    optimizer: Optimizer,
    batch_loss: BatchLoss,
    validate: Callable[[], dict[str, float]] = dict,
) -> None:
    """Train `network` in place, from the stage's checkpoint if there is one, and leave it in eval mode."""
    network.to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    path = run.scratch / f"{stage.name}.pt"
    full_rates = [group["lr"] for group in optimizer.param_groups]
    at = _Position()
    if path.exists():
        saved = torch.load(path, run.device, weights_only=True)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        at = _Position(**saved["position"])
        run.say(f"{stage.name}: resuming after step {at.step}")
    run.curves[stage.name] = at.readings
    started_s = saved_s = time.monotonic()
    allowed_s, done_before = max(run.deadline.share(stage.share).left_s, 1e-3), at.done
    task = run.progress.add_task(stage.name, total=1)
    losses = []
    while at.done < 1:
        for group, rate in zip(optimizer.param_groups, full_rates, strict=True):
            group["lr"] = rate * warm_cosine(at.done)
        losses.append(_step(run, stage, network, optimizer, batch_loss, at.step))
        at.step += 1
        by_time = done_before + (1 - done_before) * (time.monotonic() - started_s) / allowed_s
        before, at.done = at.done, min(max(at.step / stage.steps, by_time), 1)
        if int(at.done * stage.readings) > int(before * stage.readings):
            network.eval()
            with torch.no_grad(), mixed_precision(run.device):
                _take_reading(run, stage, at, network, {"loss": float(np.mean(losses)), **validate()})
            losses.clear()
        run.progress.update(task, completed=at.done)
        if at.done >= 1 or time.monotonic() - saved_s > CHECKPOINT_EVERY_S:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            with atomic_path(path) as scratch, scratch.open("wb") as file:
                torch.save(state | {"position": vars(at)}, file)
            saved_s = time.monotonic()
    run.progress.remove_task(task)
    if at.best_weights is not None:
        network.load_state_dict(at.best_weights)
    network.eval()


def _step(
    run: Run, stage: Stage, network: nn.Module, optimizer: Optimizer, batch_loss: BatchLoss, step: int
) -> float:
    network.train()
    if stage.freeze_norms:
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
    random = run.random(stage.name, step)
    torch.manual_seed(int(random.integers(2**31)))
    with mixed_precision(run.device):
        loss = batch_loss(random)
    if not loss.isfinite():
        raise MitostromaError(f"{run.out}: {stage.name} diverged. Lower the learning rate in the settings.")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def _take_reading(
    run: Run, stage: Stage, at: _Position, network: nn.Module, values: dict[str, float]
) -> None:
    at.readings.extend((at.step, name, float(value)) for name, value in values.items())
    if not run.progress.console.is_terminal:  # a log shows no bar
        listed = ", ".join(f"{name} {value:.4f}" for name, value in values.items())
        run.say(f"{stage.name} {at.done:4.0%}: step {at.step}, {listed}")
    if stage.keep_best is None:
        return
    at.since_best += 1
    if values[stage.keep_best] < at.best_value:
        at.best_value, at.since_best = float(values[stage.keep_best]), 0
        at.best_weights = copy.deepcopy(network.state_dict())
    if stage.patience is not None and at.since_best >= stage.patience:
        at.done = 1
