"""Dividing a slide into the parts that each get a result: the user's regions, or a microarray's cores."""

from dataclasses import dataclass, replace

import shapely

from mitostroma.analysis.run import Run
from mitostroma.annotations import select_regions
from mitostroma.engine import Search
from mitostroma.results import Source
from mitostroma.slides import Slide
from mitostroma.survey.cores import find_cores
from mitostroma.survey.mask import Survey

LEAST_SHARE_OF_CORE = 0.02  # a region that holds less of a core only grazes it


@dataclass(frozen=True)
class Part:
    source: Source
    within_um: shapely.Geometry | None = None  # nothing outside it is analyzed
    drawn_um: shapely.Geometry | None = None  # the same, where the user drew it: then it bounds the bed
    exclusions_um: shapely.Geometry | None = None
    notes: tuple[str, ...] = ()


def drawn_parts(run: Run, slide: Slide, source: Source) -> list[Part]:
    if source.roi is None:
        return [Part(source)]
    regions = select_regions(
        source.roi,
        mpp=slide.mpp,
        slide_size_px=(slide.width_px, slide.height_px),
        roi_classes=run.roi_classes,
        exclude_classes=run.exclude_classes,
        per_region=run.per_region,
        origin_px=slide.origin_px,
    )
    return [
        Part(
            source.model_copy(update={"region": region.name}),
            within_um=region.include_um,
            drawn_um=region.include_um,
            exclusions_um=region.exclude_um,
            notes=region.notes,
        )
        for region in regions
    ]


def microarray_cores(search: Search, part: Part, surveyed: Survey) -> list[Part]:
    """Return a part for each core if `part` spans several, since cores come from different patients."""
    if part.source.region is not None:
        return []
    if part.drawn_um is None:
        return [_core(part, name, outline_um) for name, outline_um in find_cores(surveyed).items()]
    # Round regions in rows are no microarray, and two cores alone do not look like one: ask the whole slide.
    cores = []
    for name, outline_um in find_cores(search.survey(checks_stain=False)).items():
        inside_um = outline_um.intersection(part.drawn_um)
        if inside_um.area >= LEAST_SHARE_OF_CORE * outline_um.area:
            cores.append(replace(_core(part, name, inside_um), drawn_um=inside_um))
    return cores if len(cores) > 1 else []


def _core(part: Part, name: str, outline_um: shapely.Geometry) -> Part:
    source = part.source.model_copy(update={"region": name, "is_microarray_core": True})
    return replace(part, source=source, within_um=outline_um)
