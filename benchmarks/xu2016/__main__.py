"""Rerun the comparison with Xu et al. 2016 that docs/xu2016.md reports.

It writes tables.md, the figures and every model. Run again, it reuses what is trained and tested.
"""

import argparse
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import cv2
import pictures
from models import ENTRIES, Entry, trained
from scores import Score, scored
from tables import all_tables

from mitostroma.datasets import Sample, read_manifests
from mitostroma.errors import InputError, MitostromaError
from mitostroma.files import write_text
from mitostroma.models.folder import Model, load_model

BUNDLED = Entry("fields", "tissue", "bundled")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/xu2016", description=__doc__)
    parser.add_argument("fields", type=Path, help="manifest of the NKI and VGH images, with masks")
    parser.add_argument("patches", type=Path, help="manifest of the IHC patches, with labels")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument(
        "--only", default="*", metavar="PATTERN", help="some models, such as 'fields-*-slic-*'"
    )
    parser.add_argument("--settings", type=Path, metavar="TOML", help="changes to every model's settings")
    parser.add_argument(
        "--maps-only", action="store_true", help="keep the sets' own images and masks out of the figures"
    )
    arguments = parser.parse_args()
    entries = [entry for entry in [*ENTRIES, BUNDLED] if fnmatch(entry.name, arguments.only)]
    if not entries:
        parser.error(f"--only matches none of {', '.join(entry.name for entry in ENTRIES)}")
    changes = tomllib.loads(arguments.settings.read_text("utf-8-sig")) if arguments.settings else {}
    manifests = {"fields": arguments.fields, "patches": arguments.patches}
    tests = {data: _test_samples(manifest) for data, manifest in manifests.items()}
    cv2.setNumThreads(1)

    out, models, scores = arguments.out, [], []
    for entry in entries:
        model = (
            load_model("tissue") if entry is BUNDLED else trained(entry, manifests[entry.data], out, changes)
        )
        models.append((entry, model))
        scores += scored(entry, model, tests[entry.data], out)
    write_text(out / "tables.md", tables := all_tables(scores))
    print(tables)
    _draw(models, scores, tests, out, with_data=not arguments.maps_only)


def _test_samples(manifest: Path) -> list[Sample]:
    samples = [sample for sample in read_manifests([manifest]) if sample.split == "test"]
    if not samples:
        raise InputError(f"{manifest}: no row has split test. Mark some cases so.")
    return samples


def _draw(
    models: list[tuple[Entry, Model]],
    scores: list[Score],
    tests: dict[str, list[Sample]],
    out: Path,
    *,
    with_data: bool,
) -> None:
    shown = [(entry, model) for entry, model in models if not entry.variant.endswith("px")]
    if segmenters := {entry.title: model for entry, model in shown if entry.data == "fields"}:
        firsts = {sample.cohort: sample for sample in tests["fields"][::-1]}
        for number, cohort in enumerate(sorted(firsts), 1):
            pictures.side_by_side(
                firsts[cohort], segmenters, out / f"fig3-maps-{number}.jpg", with_data=with_data
            )
        rows = [score for score in scores if score.entry.data == "fields" and score.entry.title in segmenters]
        pictures.roc_curves(rows, out / "fig5-roc.png")
    if classifiers := {entry.title: model for entry, model in shown if entry.data == "patches"}:
        spread = tests["patches"][:: -(-len(tests["patches"]) // 5)]
        pictures.heat_maps(spread, classifiers, out / "fig4-heat-maps.jpg", with_data=with_data)
        pictures.roc_curves(
            [score for score in scores if score.entry.data == "patches"], out / "fig5-roc-patches.png"
        )
    for score in scores:
        if score.entry.name == "patches-dcnn-sw-svm-paper":
            pictures.score_histogram(score, out / "fig6-scores.png")
    if sizes := [score for score in scores if score.entry.window_px]:
        pictures.auc_by_window(sizes, out / "fig7-window-size.png")


try:
    main()
except MitostromaError as error:
    sys.exit(str(error))
