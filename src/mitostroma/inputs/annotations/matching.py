"""Which annotation file belongs to which slide."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from mitostroma.errors import InputError
from mitostroma.inputs.tables import name_key


def match_by_name(slides: Iterable[Path], files: Iterable[Path]) -> dict[Path, Path | InputError]:
    """Return each slide's file, or why its file is in doubt. Slides that have none are left out.

    `a.ome.tif` takes `a.ome.tif.geojson`, `a.ome.geojson` or `a.geojson`, and a DICOM slide also its
    folder's name. Among files of one name, the one whose folders are named like the slide's wins.
    """
    by_name = defaultdict(list)
    for file in files:
        by_name[name_key(file.stem)].append(file)
    best = {}
    for slide in slides:
        ranks = {
            file: (_shared_folders(slide, file), name == slide.name)
            for name in _names(slide)
            for file in by_name.get(name_key(name), ())
        }
        if ranks:
            rank = max(ranks.values())
            best[slide] = rank, sorted(file for file in ranks if ranks[file] == rank)

    claims = defaultdict(list)
    for rank, candidates in best.values():
        claims[candidates[0]].append(rank)
    matches: dict[Path, Path | InputError] = {}
    for slide, (rank, (file, *others)) in best.items():
        if others:
            matches[slide] = InputError(f"{slide}: both {file} and {others[0]} have its name. Remove one.")
        elif rank < max(claims[file]):
            continue  # that file is another slide's
        elif claims[file].count(rank) > 1:
            matches[slide] = InputError(
                f"{slide}: {file} fits more than one slide of this name. "
                "Rename them, or put the annotations in subfolders named like the slides'."
            )
        else:
            matches[slide] = file
    return matches


def _names(slide: Path) -> list[str]:
    names = [slide.name, slide.stem]
    if slide.stem.lower().endswith(".ome"):
        names.append(slide.stem[: -len(".ome")])
    if slide.suffix.lower() in (".dcm", ".dicom", ""):
        names.append(slide.parent.name)
    return names


def _shared_folders(slide: Path, file: Path) -> int:
    upwards = zip(reversed(slide.parent.parts), reversed(file.parent.parts), strict=False)
    return len(list(takewhile(lambda names: names[0] == names[1], upwards)))
