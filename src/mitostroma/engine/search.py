"""Running one layer over a slide's tissue, and only the blocks that are not stored yet."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.engine.block import FAULTS, IS_DAMAGED, POINTS, Job, output_box
from mitostroma.engine.memory import memory_released_after
from mitostroma.engine.plan import Block, plan_blocks
from mitostroma.engine.sampling import label_box
from mitostroma.engine.workers import Workers
from mitostroma.geometry import PixelBox
from mitostroma.models.folder import Model
from mitostroma.models.interfaces import CANDIDATE_FLOOR
from mitostroma.models.runners import LoadedModel
from mitostroma.points import PointTable
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.results.arrays import Arrays, unpack_points
from mitostroma.results.layers import LayerStore
from mitostroma.slides import Slide
from mitostroma.survey.light import seen
from mitostroma.survey.mask import Survey

PROGRAM_VERSION = version("mitostroma")
LEAST_BLOCKS_TO_CHECKPOINT = 2  # a single one is run again sooner than written by itself
_COLOR_SAMPLES = 32
# The fields of a card that only describe the model, or apply once its blocks are put together.
_BESIDE_THE_NETWORK = {
    *("name", "description", "training_data", "training_settings", "figures", "limits"),
    *("threshold", "merge_um", "usual_doubt_per_mm2", "false_positives_per_mm2", "recall"),
}
_COLOR_SAMPLE_PX = 256

OnProgress = Callable[[int, int], None]  # work done, work in all


@dataclass
class Layer:
    """What one model has found so far, put together from blocks in any order."""

    model: LoadedModel
    extent: PixelBox
    names: tuple[str, ...]  # of the maps to keep
    checks_focus: bool = False
    maps: dict[str, SparseMap] = field(default_factory=dict)
    tables: dict[PixelBox, PointTable] = field(default_factory=dict)  # by block
    devices: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.maps = {name: SparseMap(LABEL_MPP, self.extent).packed() for name in (*self.names, FAULTS)}

    def add(self, block: Block, output: Arrays) -> None:
        box = output_box(block, self.model.card.mpp)
        for name in self.maps.keys() & output.keys():
            self.maps[name].write(box, output[name])
        if f"{POINTS}_scores" in output:
            self.tables[box] = unpack_points(POINTS, output)
        self.devices.add(str(output["device"]))

    def points_near(self, region_um: shapely.Geometry | None) -> PointTable | None:
        """Return those of the blocks that touch a region, in a fixed order, if the model finds points."""
        near = self.extent if region_um is None else PixelBox.covering(region_um.bounds, LABEL_MPP)
        boxes = [box for box in sorted(self.tables) if not box.grown(1).intersection(near).is_empty]
        return PointTable.joined([self.tables[box] for box in boxes]) if self.tables else None


def stored_name(kind: str, slide: Slide, *depends_on: object) -> str:
    """Name a piece of a slide's findings by all that it depends on, besides the slide's content."""
    key = repr((PROGRAM_VERSION, slide.scene, slide.mpp, depends_on))
    return f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"


@memory_released_after()
def search(
    slide: Slide,
    surveyed: Survey,
    layer: Layer,
    places_um: Sequence[shapely.Geometry | None],
    workers: Workers,
    store: LayerStore,
    on_progress: OnProgress,
    block_px: int,
) -> None:
    """Fill the layer in those places. Blocks follow the tissue alone, so that all regions share them."""
    if all(place_um is not None and place_um.is_empty for place_um in places_um):
        return
    mask, facts, model, mpp = surveyed.mask, surveyed.facts, layer.model, layer.model.card.mpp
    planned = plan_blocks(model.layer, model.card, mask, slide.extent(mpp), block_px)
    wanted = planned
    if None not in places_um:
        boxes = [shapely.box(*output_box(block, mpp).grown(1).bounds_um(LABEL_MPP)) for block in planned]
        touched = shapely.STRtree(boxes).query(shapely.get_parts(places_um), "intersects")[1]
        wanted = [planned[at] for at in np.unique(touched)]
    key = _network_key(model.model), layer.names, layer.checks_focus, facts
    names, missing = {block: stored_name(model.layer, slide, (*key, block)) for block in wanted}, []
    for block, name in names.items():
        if (output := store.load(name)) is None:
            missing.append(block)
        else:
            layer.add(block, output)
    if not missing:
        return
    for_model = seen(slide, facts, by_detector=model.is_detector)
    state = model.method.prepare(_tissue_pixels(for_model, mask, planned, mpp))
    work = dict.fromkeys(missing, Job(slide, facts, model, state, layer.checks_focus, layer.names))
    total = sum(block.pixels for block in wanted)
    done = total - sum(block.pixels for block in work)
    on_progress(done, total)
    with closing(workers.run(work)) as finished:
        for block, output in finished:
            if not output[IS_DAMAGED]:  # it is tried again in the next run
                store.save(names[block], output, at_once=len(work) >= LEAST_BLOCKS_TO_CHECKPOINT)
            layer.add(block, output)
            done += block.pixels
            on_progress(done, total)


def _network_key(model: Model) -> tuple[object, ...]:
    floor = min(model.card.threshold or 1, CANDIDATE_FLOOR)  # a lower threshold needs weaker candidates
    return model.graphs_sha256, model.card.model_dump_json(exclude=_BESIDE_THE_NETWORK), floor


def _tissue_pixels(
    slide: Slide, mask: SparseMap, blocks: Sequence[Block], mpp: float
) -> Iterator[NDArray[np.uint8]]:
    """Yield the tissue's pixels from small squares spread over it."""
    cores = [tile.core for block in blocks for tile in block.tiles]
    squares = sorted(square.intersection(core) for core in cores for square in core.tiles(_COLOR_SAMPLE_PX))
    squares = [square for square in squares if mask.read(label_box(square, mpp)).any()]
    for square in squares[:: -(-len(squares) // _COLOR_SAMPLES) or 1]:
        rgb, unreadable = slide.read_marked(square, mpp)
        under = PixelBox.covering(square.bounds_um(mpp), LABEL_MPP)
        y, x = (((axis + 0.5) * mpp // LABEL_MPP).astype(int) for axis in np.ogrid[square.slices])
        is_tissue = mask.read(under)[y - under.y, x - under.x] > 0
        yield rgb[is_tissue if unreadable is None else is_tissue & ~unreadable]
