"""Dividing an input into the parts that each get a result: its scenes, the user's regions, or cores."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import shapely

from mitostroma.engine.finder import Finder
from mitostroma.engine.search import PROGRAM_VERSION
from mitostroma.errors import InputError
from mitostroma.files import write_bytes
from mitostroma.inputs.annotations.regions import Region, select_regions
from mitostroma.inputs.entries import Input
from mitostroma.measure.layout import Settings
from mitostroma.results.output import array_picture
from mitostroma.results.result import ModelRecord, Provenance, Result
from mitostroma.results.roster import REGION_OPTIONS, Outcome, RosterRow
from mitostroma.slides import Slide, scenes_of
from mitostroma.survey.cores.maps import read_map
from mitostroma.survey.cores.picture import draw_array
from mitostroma.survey.cores.placing import Core, place_cores
from mitostroma.survey.light import seen

LEAST_SHARE_OF_CORE = 0.02  # a region that holds less of a core only grazes it
LEAST_ARRAY_MM2 = 0.6  # four of the smallest cores
REGION_TOLERANCE_UM = 2.0


@dataclass(frozen=True)
class Part:
    """What is to be searched. What fails or is skipped before that is only a row, with its outcome."""

    row: RosterRow
    finder: Finder
    within_um: shapely.Geometry | None = None  # nothing outside it is analyzed
    drawn_um: shapely.Geometry | None = None  # the same, where the user drew it: then it bounds the bed
    exclusions_um: shapely.Geometry | None = None
    notes: tuple[str, ...] = ()

    def planned(self, out: Path, settings: Settings) -> Result:
        """Return the result so far as it is known before any search. It has no folder yet."""
        slide, shapes = self.finder.slide, [self.within_um, self.drawn_um, self.exclusions_um]
        digest = hashlib.sha256(repr(shapely.to_wkb(shapes).tolist()).encode()).hexdigest()
        recorded = ModelRecord.model_fields.keys() - {"sha256"}
        run = Provenance(
            program_version=PROGRAM_VERSION,
            width_px=slide.width_px,
            height_px=slide.height_px,
            mpp=slide.mpp,
            mpp_source=slide.mpp_source,
            models=[
                ModelRecord(**loaded.card.model_dump(include=recorded), sha256=loaded.model.sha256)
                for loaded in self.finder.models
            ],
            settings=settings,
            shapes_sha256=digest if any(shapes) else None,
        )
        outline = shapely.to_wkt(shapely.simplify(self.within_um, REGION_TOLERANCE_UM), rounding_precision=1)
        return Result(**dict(self.row.source), status="ok", folder=out, provenance=run, region_wkt_um=outline)


def scenes_to_analyze(entry: Input | RosterRow) -> list[str | None]:
    scenes = scenes_of(entry.path)
    if len(scenes) > 1 and (given := entry.roi or entry.tma_map):
        raise InputError(
            f"{entry.path}: it holds {len(scenes)} scenes, and {given.name} could be of any. Export the one "
            "scene as a file of its own."
        )
    return scenes


def regions_on(slide: Slide, roi: Path, **choice: Any) -> list[Region]:
    size_px = slide.width_px, slide.height_px
    return select_regions(roi, mpp=slide.mpp, slide_size_px=size_px, origin_px=slide.origin_px, **choice)


def divide(out: Path, finder: Finder, scene: RosterRow) -> Sequence[Part | RosterRow]:
    parts = [Part(scene, finder)]
    if scene.roi:
        parts = [
            Part(scene.but(region=at.name), finder, at.include_um, at.include_um, at.exclude_um, at.notes)
            for at in regions_on(finder.slide, scene.roi, **scene.model_dump(include=REGION_OPTIONS))
        ]
    is_per_region = parts[0].row.region is not None
    if is_per_region and scene.tma_map:
        raise InputError(f"{scene.path}: --per-region cannot be used with a microarray map. Drop one.")
    # Cores come from different patients, unless the list gives the slide to one.
    if not scene.tma_map and (is_per_region or scene.case or finder.image_mm2 < LEAST_ARRAY_MM2):
        return parts
    array_picture(out, scene).unlink(missing_ok=True)  # it would show the patients of an earlier map
    cores = place_cores(finder.survey, read_map(scene.tma_map) if scene.tma_map else None, finder.slide)
    divided = list(_core_parts(parts[0], cores))
    if not scene.tma_map and len(divided) < 2:
        return parts
    if not divided:
        raise InputError(f"{scene.path}: the region holds no core of the map. Check {scene.roi}.")
    finder.check(parts[0].drawn_um)  # for its stain, which one core alone is too small to tell
    write_bytes(array_picture(out, scene), draw_array(seen(finder.slide, finder.facts), cores))
    return divided


def _core_parts(whole: Part, cores: list[Core]) -> Iterator[Part | RosterRow]:
    drawn_um, lost = whole.drawn_um, "The map has a core here, but the slide has none."
    if strays := ", ".join(core.name for core in cores if core.name.startswith("extra-")):
        lost += f" It may be among the tissue that fits no position: {strays} in the array's picture."
    for core in cores:
        row = whole.row.but(region=core.name, is_microarray_core=True, case=core.case)
        if row.tma_map and core.case is None:
            continue  # a control, which is nobody's
        if core.outline_um is None:
            yield row.but(outcome=Outcome(status="skipped", reason="lost_core", notes=(lost,)))
        elif drawn_um is None:
            yield replace(whole, row=row, within_um=core.outline_um)
        elif (inside_um := core.outline_um & drawn_um).area >= LEAST_SHARE_OF_CORE * core.outline_um.area:
            yield replace(whole, row=row, within_um=inside_um, drawn_um=inside_um)
        elif row.tma_map:
            notes = ("The core lies outside the region.",)
            yield row.but(outcome=Outcome(status="skipped", reason="excluded", notes=notes))
