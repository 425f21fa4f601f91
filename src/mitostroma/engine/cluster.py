"""The same blocks on Dask distributed. Workers open the slide and the models themselves."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import cv2

from mitostroma.engine.block import BlockOutput, Job, run_block
from mitostroma.engine.loaded import LoadedModel
from mitostroma.engine.plan import Block, Role
from mitostroma.engine.workers import Workers
from mitostroma.errors import InputError, MitostromaError, ModelError, UsageError
from mitostroma.models.folder import BUNDLED, load_model
from mitostroma.models.graph import choose_device
from mitostroma.models.interfaces import SlideState
from mitostroma.slides import Slide, open_slide

CONNECT_TIMEOUT_S = 10
PROGRAM_VERSION = version("mitostroma")

_opening = threading.Lock()  # so that a worker's threads share one copy


@dataclass(frozen=True)
class Ticket:
    """A job by name, with what a worker needs to make sure that it sees the same files."""

    program_version: str
    slide_path: Path
    slide_mpp: float
    slide_fingerprint: str
    model_source: str
    model_sha256: str
    device: str
    state: SlideState
    checks_focus: bool
    keeps_probability: bool


@contextmanager
def cluster_workers(address: str, device: str) -> Iterator[Workers]:
    """`device` is auto, cpu or cuda, and each worker resolves it for itself."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError as error:
        raise UsageError('--scheduler needs Dask. Install it with: pip install ".[cluster]"') from error
    try:
        resolve_address(address)  # a client that is given a malformed one hangs when it is dropped
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). "
            "Start one with `dask scheduler` and give the address that it prints."
        ) from error
    executor = client.get_executor(pure=False)

    def submit(job: Job, block: Block) -> Future[BlockOutput]:
        future: Future[BlockOutput] = executor.submit(run_ticket, _ticket(job, device), block)
        return future

    cv2.setNumThreads(1)
    with client:
        yield Workers(submit)


def run_ticket(ticket: Ticket, block: Block) -> BlockOutput:
    if ticket.program_version != PROGRAM_VERSION:
        raise MitostromaError(
            f"A worker has mitostroma {PROGRAM_VERSION}, not {ticket.program_version}. Install the same."
        )
    cv2.setNumThreads(1)
    with _opening:
        slide = _open_slide(ticket.slide_path, ticket.slide_mpp, ticket.slide_fingerprint)
        model = _load_model(ticket.model_source, ticket.model_sha256, block.role, ticket.device)
    return run_block(Job(slide, model, ticket.state, ticket.checks_focus, ticket.keeps_probability), block)


def _ticket(job: Job, device: str) -> Ticket:
    model = job.model.model
    return Ticket(
        program_version=PROGRAM_VERSION,
        slide_path=job.slide.path.absolute(),
        slide_mpp=job.slide.mpp,
        slide_fingerprint=job.slide.fingerprint,
        model_source=model.folder.name if model.folder.parent == BUNDLED else str(model.folder),
        model_sha256=model.sha256,
        device=device,
        state=job.state,
        checks_focus=job.checks_focus,
        keeps_probability=job.keeps_probability,
    )


@lru_cache(maxsize=4)
def _open_slide(path: Path, mpp: float, fingerprint: str) -> Slide:
    if not path.exists():
        raise InputError(f"{path}: a worker cannot see it. Keep slides on a file system that all share.")
    slide = open_slide(path, override_mpp=mpp)
    if slide.fingerprint != fingerprint:
        slide.close()
        raise InputError(f"{path}: a worker sees another file there, or it has changed. Run again.")
    return slide


@lru_cache(maxsize=4)
def _load_model(source: str, sha256: str, role: Role, device: str) -> LoadedModel:
    model = load_model(source)
    if model.sha256 != sha256:
        raise ModelError(f"{source}: a worker sees another model there, or it has changed. Run again.")
    return LoadedModel(model, role, choose_device(device))
