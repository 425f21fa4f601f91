"""The same blocks on Dask distributed. Workers open the slide and the models themselves."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2

from mitostroma.engine.block import Job, run_block
from mitostroma.engine.plan import Block
from mitostroma.engine.search import PROGRAM_VERSION
from mitostroma.engine.workers import Workers
from mitostroma.errors import InputError, MitostromaError, ModelError, UsageError
from mitostroma.models.folder import BUNDLED, load_model
from mitostroma.models.graph import choose_device
from mitostroma.models.runners import LoadedModel
from mitostroma.results.arrays import Arrays
from mitostroma.slides import Slide, open_slide

CONNECT_TIMEOUT_S = 10

_opening = threading.Lock()  # so that a worker's threads share one copy


@dataclass(frozen=True)
class Ticket:
    """A job with its slide and model by name, and what a worker needs to be sure that it sees the same."""

    program_version: str
    slide: tuple[Path, str | None, float, str]  # path, scene, µm/px, fingerprint
    model: tuple[str, str, str, str]  # source, hash, layer, device
    rest: dict[str, Any]  # the job's other fields


@contextmanager
def cluster_workers(scheduler: object, device: str) -> Iterator[Workers]:
    """`scheduler` is an address, a Dask cluster or a client. Each worker resolves `device` for itself."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError as error:
        raise UsageError('--scheduler needs Dask. Install it with: pip install ".[cluster]"') from error
    try:
        if isinstance(scheduler, str):
            resolve_address(scheduler)  # a client that is given a malformed one hangs when it is dropped
        is_borrowed = isinstance(scheduler, Client)
        client: Any = (
            scheduler if is_borrowed else Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
        )
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"--scheduler {scheduler}: no Dask scheduler answers there ({error}). Start one with `dask "
            "scheduler` and give the address that it prints. For TLS, give the cluster itself, or put the "
            "keys into Dask's configuration."
        ) from error
    executor = client.get_executor(pure=False)

    def submit(job: Job, block: Block) -> Future[Arrays]:
        future: Future[Arrays] = executor.submit(run_ticket, _ticket(job, device), block)
        return future

    cv2.setNumThreads(1)
    with nullcontext() if is_borrowed else client:
        yield Workers(submit)


def run_ticket(ticket: Ticket, block: Block) -> Arrays:
    if ticket.program_version != PROGRAM_VERSION:
        raise MitostromaError(
            f"A worker has mitostroma {PROGRAM_VERSION}, not {ticket.program_version}. Install the same."
        )
    cv2.setNumThreads(1)
    with _opening:
        job = Job(slide=_open_slide(*ticket.slide), model=_load_model(*ticket.model), **ticket.rest)
    return run_block(job, block)


def _ticket(job: Job, device: str) -> Ticket:
    slide, model = job.slide, job.model.model
    source = model.folder.name if model.folder.parent == BUNDLED else str(model.folder)
    return Ticket(
        program_version=PROGRAM_VERSION,
        slide=(slide.path.absolute(), slide.scene, slide.mpp, slide.fingerprint),
        model=(source, model.sha256, job.model.layer, device),
        rest={name: value for name, value in vars(job).items() if name not in ("slide", "model")},
    )


@lru_cache(maxsize=4)
def _open_slide(path: Path, scene: str | None, mpp: float, fingerprint: str) -> Slide:
    if not path.exists():
        raise InputError(f"{path}: a worker cannot see it. Keep slides on a file system that all share.")
    slide = open_slide(path, scene=scene, override_mpp=mpp)
    if slide.fingerprint != fingerprint:
        slide.close()
        raise InputError(f"{path}: a worker sees another file there, or it has changed. Run again.")
    return slide


@lru_cache(maxsize=6)
def _load_model(source: str, sha256: str, layer: str, device: str) -> LoadedModel:
    model = load_model(source)
    if model.sha256 != sha256:
        raise ModelError(f"{source}: a worker sees another model there, or it has changed. Run again.")
    return LoadedModel(model, layer, choose_device(device))
