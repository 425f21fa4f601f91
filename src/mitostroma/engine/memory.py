"""Handing freed memory back to the system between the stages of an analysis."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mitostroma.models.graph import shrink_arena

SHORTEST_STAGE_S = 1.0  # a briefer one leaves little behind, and there may be thousands of them

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


@contextmanager
def memory_released_after() -> Iterator[None]:
    """Allocators keep what has been freed for its last user, so each stage would add its peak to the last."""
    started_s = time.monotonic()
    yield
    if time.monotonic() - started_s >= SHORTEST_STAGE_S:
        shrink_arena()
        if _malloc_trim:
            _malloc_trim(0)
