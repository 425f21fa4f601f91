"""Print what fine-tuning does to the bundled models on their own data, and what it gains on a left-out lab.

python benchmarks/fine_tuning.py --data DATA -o build/fine-tuning
"""

import argparse
import time
from pathlib import Path

from mitostroma import load_model
from mitostroma.datasets import Sample, read_manifests, write_manifest
from mitostroma.engine.workers import available_cores
from mitostroma.evaluation import Predictor, evaluate
from mitostroma.models.folder import Model
from mitostroma.training import job
from mitostroma.training.run import Deadline


def train(method: str, samples: list[Sample], out: Path, minutes: float, init: str | None = None) -> Model:
    manifest = out.with_suffix(".csv")
    write_manifest(manifest, samples)
    return job.train(method, [manifest], out, init=init, deadline=Deadline(time.monotonic() + 60 * minutes))


def compare(title: str, before: Model, after: Model, samples: list[Sample]) -> None:
    held_out = [sample for sample in samples if sample.split != "train" and not sample.label]
    rows = (evaluate(Predictor(model), held_out, workers=available_cores()) for model in (before, after))
    for old, new in zip(*rows, strict=True):
        name = "f1" if old.kind == "points" else "accuracy"
        values = " | ".join(f"{row.values[name]:.3f}" for row in (old, new))
        print(f"| {title} | {old.cohort} {old.split}, {name} | {values} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds mitosis/ and tissue/")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=2, help="for each of the four trainings")
    arguments = parser.parse_args()
    data, out, minutes = arguments.data, arguments.out, arguments.minutes
    out.mkdir(parents=True, exist_ok=True)
    print("| Fine-tuning | Measured on | Before | After |\n|---|---|---|---|")
    for name, small in (("mitosis", "patches.csv"), ("tissue", "tiles.csv")):
        samples = read_manifests([data / name / "fields.csv", data / name / small])
        tuned = train(name, samples, out / name, minutes, init=name)
        compare(f"`{name}`, on its own data", load_model(name), tuned, samples)
    fields = read_manifests([data / "tissue/fields.csv"])
    nki, vgh = ([sample for sample in fields if sample.cohort == cohort] for cohort in ("NKI", "VGH"))
    without_vgh = train("tissue", nki, out / "nki", minutes)
    tuned = train("tissue", vgh, out / "vgh", minutes, init=str(without_vgh.folder))
    compare("A tissue model of NKI alone, on VGH", without_vgh, tuned, vgh)


if __name__ == "__main__":
    main()
