"""Dividing an input into the parts that each get a result: its scenes, the user's regions, or cores."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import shapely

from mitostroma.analysis.run import Run
from mitostroma.engine import Finder
from mitostroma.engine.search import PROGRAM_VERSION
from mitostroma.errors import InputError
from mitostroma.files import write_bytes
from mitostroma.inputs.annotations import Region, select_regions
from mitostroma.inputs.entries import Input
from mitostroma.results.output import array_picture
from mitostroma.results.result import ModelRecord, Provenance, Result, Source
from mitostroma.results.roster import Row
from mitostroma.slides import Slide, scenes_of
from mitostroma.survey.cores import Core, draw_array, place_cores, read_map
from mitostroma.survey.light import seen

LEAST_SHARE_OF_CORE = 0.02  # a region that holds less of a core only grazes it
LEAST_ARRAY_MM2 = 0.6  # four of the smallest cores
REGION_TOLERANCE_UM = 2.0


@dataclass(frozen=True)
class Part:
    source: Source
    finder: Finder
    within_um: shapely.Geometry | None = None  # nothing outside it is analyzed
    drawn_um: shapely.Geometry | None = None  # the same, where the user drew it: then it bounds the bed
    exclusions_um: shapely.Geometry | None = None
    notes: tuple[str, ...] = ()

    def planned(self, run: Run) -> Result:
        """Return the result so far as it is known before any search. It has no folder yet."""
        slide, shapes = self.finder.slide, [self.within_um, self.drawn_um, self.exclusions_um]
        digest = hashlib.sha256(repr(shapely.to_wkb(shapes).tolist()).encode()).hexdigest()
        recorded = ModelRecord.model_fields.keys() - {"sha256"}
        provenance = Provenance(
            program_version=PROGRAM_VERSION,
            width_px=slide.width_px,
            height_px=slide.height_px,
            mpp=slide.mpp,
            mpp_source=slide.mpp_source,
            models=[
                ModelRecord(**loaded.card.model_dump(include=recorded), sha256=loaded.model.sha256)
                for loaded in self.finder.models
            ],
            settings=run.settings,
            shapes_sha256=digest if any(shapes) else None,
        )
        outline = shapely.to_wkt(shapely.simplify(self.within_um, REGION_TOLERANCE_UM), rounding_precision=1)
        return Result(
            **dict(self.source), status="ok", folder=run.out, provenance=provenance, region_wkt_um=outline
        )


def scenes_to_analyze(entry: Input | Row, error: str | None) -> list[str | None]:
    if error:
        raise InputError(error)
    scenes = scenes_of(entry.path)
    if len(scenes) > 1 and (given := entry.roi or entry.tma_map):
        raise InputError(
            f"{entry.path}: it holds {len(scenes)} scenes, and {given.name} could be of any. Export the one "
            "scene as a file of its own."
        )
    return scenes


def regions_on(
    slide: Slide, roi: Path, classes: Sequence[str], excluded: Sequence[str], *, per_region: bool = False
) -> list[Region]:
    return select_regions(
        roi,
        mpp=slide.mpp,
        slide_size_px=(slide.width_px, slide.height_px),
        roi_classes=classes,
        exclude_classes=excluded,
        per_region=per_region,
        origin_px=slide.origin_px,
    )


def divide(run: Run, finder: Finder, request: Row) -> list[Part | Result]:
    """Return the parts of one scene. A core that is lost comes as its result."""
    source, parts = request.source, _drawn_parts(finder, request)
    if parts[0].source.region is not None:
        if source.tma_map:
            raise InputError(f"{source.path}: --per-region cannot be used with a microarray map. Drop one.")
        return list(parts)
    # Cores come from different patients, unless the list gives the slide to one.
    if not source.tma_map and (source.case or finder.image_mm2 < LEAST_ARRAY_MM2):
        return list(parts)
    array_picture(run.out, source).unlink(missing_ok=True)  # it would show the patients of an earlier map
    tma_map = read_map(source.tma_map) if source.tma_map else None
    cores = place_cores(finder.survey, tma_map, finder.slide)
    divided = list(_core_parts(run, parts[0], cores))
    if not tma_map and len(divided) < 2:
        return list(parts)
    if not divided:
        raise InputError(f"{source.path}: the region holds no core of the map. Check {source.roi}.")
    finder.check(parts[0].drawn_um)  # for its stain, which one core alone is too small to tell
    picture = draw_array(seen(finder.slide, finder.facts), cores)
    write_bytes(array_picture(run.out, source), picture)
    return divided


def _drawn_parts(finder: Finder, request: Row) -> list[Part]:
    source = request.source
    if source.roi is None:
        return [Part(source, finder)]
    regions = regions_on(
        finder.slide, source.roi, request.roi_classes, request.exclude_classes, per_region=request.per_region
    )
    return [
        Part(
            source.model_copy(update={"region": region.name}),
            finder,
            within_um=region.include_um,
            drawn_um=region.include_um,
            exclusions_um=region.exclude_um,
            notes=region.notes,
        )
        for region in regions
    ]


def _core_parts(run: Run, whole: Part, cores: list[Core]) -> Iterator[Part | Result]:
    drawn_um, lost = whole.drawn_um, "The map has a core here, but the slide has none."
    if strays := [core.name for core in cores if core.name.startswith("extra-")]:
        lost += (
            f" It may be among the tissue that fits no position: {', '.join(strays)} in the array's picture."
        )
    for core in cores:
        if whole.source.tma_map and core.case is None:
            continue  # a control, which is nobody's
        source = whole.source.model_copy(
            update={"region": core.name, "is_microarray_core": True, "case": core.case}
        )
        if core.outline_um is None:
            yield Result(**dict(source), status="skipped", reason="lost_core", notes=(lost,), folder=run.out)
        elif drawn_um is None:
            yield replace(whole, source=source, within_um=core.outline_um)
        elif (inside_um := core.outline_um & drawn_um).area >= LEAST_SHARE_OF_CORE * core.outline_um.area:
            yield replace(whole, source=source, within_um=inside_um, drawn_um=inside_um)
        elif source.tma_map:
            note = "The core lies outside the region."
            yield Result(**dict(source), status="skipped", reason="excluded", notes=(note,), folder=run.out)
