"""Timing a whole command, and printing the tables of the speed benchmarks."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts from its parent's, so a small process in between does the measuring.
_MEASURE = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
wall_s, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([wall_s, used.ru_utime + used.ru_stime, peak_bytes / 1e6]))
"""


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure_command(*command: object) -> Cost:
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*json.loads(done.stdout))


def measure_mitostroma(*arguments: object) -> Cost:
    return measure_command(sys.executable, "-m", "mitostroma", *arguments)


def keep_to_cores(count: int) -> int:
    """Hold this process and its children to so many cores, and return how many they got."""
    if not hasattr(os, "sched_setaffinity"):
        return count
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])
    return len(os.sched_getaffinity(0))


def describe_machine(cores: int) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.processor())
    return f"{processor}, cores used: {cores}, {platform.system()}, Python {platform.python_version()}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in (header, ["---", *["--:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(cells)} |", flush=True)
