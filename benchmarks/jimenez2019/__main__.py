"""Rerun the comparison with Jiménez and Racoceanu 2019 that docs/jimenez2019.md reports.

It writes a table per part, the learning curves and the mask galleries. Run again, it reuses what is trained.
"""

import argparse
import sys
from pathlib import Path

import cv2
from classification import classification
from detection import candidates, detection
from pictures import draw_curves
from segmentation import segmentation
from study import Study

from mitostroma.errors import MitostromaError
from mitostroma.files import write_text

PARTS = {part.__name__: part for part in (candidates, classification, segmentation, detection)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python benchmarks/jimenez2019", description=__doc__)
    parser.add_argument("manifest", type=Path, help="fields with points, in train, val and test")
    parser.add_argument("-o", "--out", type=Path, required=True)
    parser.add_argument("--contest", type=Path, metavar="CSV", help="training fields of the test's patients")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    parser.add_argument("--effort", type=float, default=1, help="multiplies the length of every training")
    parser.add_argument("--maps-only", action="store_true", help="no tissue or drawn outlines in galleries")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    study = Study(arguments.manifest, arguments.out, arguments.effort, arguments.contest, arguments.maps_only)
    for name in arguments.only:
        tables = PARTS[name](study)
        write_text(study.out / f"{name}.md", tables)
        print(tables, flush=True)
    draw_curves(study.out)


try:
    main()
except MitostromaError as error:
    sys.exit(str(error))
