"""Time `inspect` on a list of 600 slides, and `study` on 10,000 results with two readers and a reference.

    python benchmarks/cohort_speed.py FOLDER

The slides and results are generated, so they say nothing of accuracy.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import made_slides
from label_maps import findings_of, tumor
from stored_results import store

from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide, Enter, SignOff

KINDS = 24  # of different results, which are copied
READ_SHARE = 0.2


def write_slides(folder, count):
    rgb, lines = made_slides.tissue(1024, 1024), ["image,case"]
    for number in range(count):
        rgb[:8, :8] = number % 256, number // 256, 0
        lines.append(f"{made_slides.write_svs(folder / f'{number}.svs', rgb, mpp=0.25).name},P{number}")
    (folder / "list.csv").write_text("\n".join(lines))


def reviewed_result(folder, seed):
    random = np.random.default_rng(seed)
    points_um = random.uniform(100, 1700, (random.integers(2, 30), 2))
    labels = tumor(1800, 1800, seed)
    labels[:, : random.integers(200)] = labels.min()
    stored = store(folder, findings_of(labels, points_um, false_per_mm2=0.5), f"{seed}.png", mpp=16)
    for reader in (None, "Reader B"):
        session = ReviewSession(stored, reader)
        for point_um in points_um.tolist():
            session.apply(Decide(kind="reject" if random.random() < 0.2 else "accept", point_um=point_um))
        for kind in ("tubules", "pleomorphism"):
            session.apply(Enter(kind=kind, points=int(random.integers(1, 4))))
        for part in ("bed", "mitoses"):
            session.apply(SignOff(part=part, name=reader or "Reader A"))
    return stored.path


def write_results(folder, count):
    kinds = [reviewed_result(folder / "kinds", seed) for seed in range(KINDS)]
    shutil.copy(kinds[0].parent / ".mitostroma", folder / "out")
    random, lines = np.random.default_rng(0), ["case,stroma_percent,mitotic_score"]
    for number in range(count):
        kind, copy = kinds[random.integers(KINDS)], folder / "out" / f"slide-{number:010x}"
        copy.mkdir()
        result = json.loads((kind / "result.json").read_bytes())
        extra = {"hospital": f"Hospital {'ABC'[random.integers(3)]}"}
        result |= {
            "path": f"/{number}.svs",
            "fingerprint": f"{number:x}",
            "case": f"P{number}",
            "extra": extra,
        }
        (copy / "result.json").write_text(json.dumps(result))
        for review in kind.glob("review*.json") if random.random() < READ_SHARE else ():
            shutil.copy(review, copy)
        percent = np.clip(result["stroma_percent"] + random.normal(3, 6), 0, 100)
        lines.append(
            f"P{number},{percent:.0f},{min(1 + int(result['mitoses'] * random.uniform(0.06, 0.12)), 3)}"
        )
    (folder / "glass.csv").write_text("\n".join(lines))


def timed(*arguments):
    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    subprocess.run([sys.executable, "-m", "mitostroma", *arguments], check=True, stdout=subprocess.DEVNULL)
    print(f"{arguments[0]}: {time.perf_counter() - start_s:.1f} s, {cpu_s() - start_cpu_s:.1f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the generated files are kept for the next run")
    root = parser.parse_args().folder
    if not (root / "glass.csv").exists():
        for name in ("slides", "kinds", "out"):
            (root / name).mkdir(parents=True)
        write_slides(root / "slides", 600)
        write_results(root, 10_000)
    timed("inspect", root / "slides" / "list.csv")
    timed("study", root / "out", "--reference", root / "glass.csv", "--by", "hospital")
