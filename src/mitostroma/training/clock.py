"""Sharing out `--minutes`."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Deadline:
    """A moment on the monotonic clock. Without `--minutes` it never comes."""

    at_s: float = math.inf

    @property
    def left_s(self) -> float:
        return max(self.at_s - time.monotonic(), 0)

    def share(self, fraction: float) -> "Deadline":
        """Return the deadline of a stage that may use this fraction of the time left."""
        return Deadline(time.monotonic() + fraction * self.left_s)

    def sooner(self, seconds: float) -> "Deadline":
        return Deadline(self.at_s - seconds)

    def limit(self, items: Iterable[Item], *, at_least: int = 1) -> Iterator[Item]:
        """Yield items until the time is up. Shuffle them first, so that a part stands for the whole."""
        for count, item in enumerate(items):
            if count >= at_least and not self.left_s:
                return
            yield item
