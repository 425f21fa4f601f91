"""`mitostroma import`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mitostroma.errors import InputError


def import_labels(
    format_name: Annotated[str, typer.Argument(metavar="FORMAT", help="One of the formats above.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Searched with its subfolders.")],
    manifest: Annotated[
        Path,
        typer.Option("-o", "--out", metavar="MANIFEST", help="NAME.csv; masks and points go to NAME_files/."),
    ],
    mpp: Annotated[
        float | None,
        typer.Option(
            metavar="UM", help="µm/px of tiles and of slides that lack it; replaces a public set's scale."
        ),
    ] = None,
    class_names: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="NAME=CLASS", help="What a class of yours means, as in Benign=epithelium."
        ),
    ] = None,
    case_pattern: Annotated[
        str | None,
        typer.Option(
            metavar="REGEX", help="Finds the patient in a file's path below FOLDER, as in 'P[0-9]+'."
        ),
    ] = None,
    cohort: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default the set's name, or the folder's.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that this import did not write, or you edited.")
    ] = False,
) -> None:
    """Write a training manifest, split by case, from labelled images.

    \b
    qupath    slides, each with NAME.geojson beside it
    reviews   the OUT of analyze, after a review in view
    folders   a folder of tiles per class; needs --mpp
    icpr2012  A00_01.bmp beside A00_01.csv
    atypia14  A03_00Aa.tiff with A03_00Aa_mitosis.csv
    tupac16   a folder per case, 01.tif beside 01.csv
    midog     001.tiff and so on, with the set's JSON file
    beck2011  0.1_110_10_4.jpg with the label image 1_110_10_4.jpg
    bcss      images/ beside masks/
    """
    from mitostroma.datasets.importers import import_dataset

    imported = import_dataset(
        format_name,
        folder,
        manifest,
        mpp=mpp,
        cohort=cohort,
        case_pattern=case_pattern,
        class_names=class_names or (),
        overwrite=overwrite,
    )
    for note in imported.notes:
        print(note, file=sys.stderr)
    print(f"Wrote {manifest}")
    for split in ("train", "val", "test"):
        cases = [sample.case for sample in imported.samples if sample.split == split]
        print(f"  {split:<5} {len(cases):>7,} images {len(set(cases)):>5,} cases")
    if imported.problems:
        raise InputError("\n".join(["the manifest lacks some of the labels.", *imported.problems]))
