"""From a slide to its findings: survey, plan, run, assemble."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.engine.assembly import Assembly
from mitostroma.engine.block import Job, output_box
from mitostroma.engine.checkpoints import Checkpoints
from mitostroma.engine.loaded import LoadedModel
from mitostroma.engine.plan import BLOCK_PX, Block, Role, plan_blocks
from mitostroma.engine.sampling import label_box
from mitostroma.engine.workers import Workers, available_cores, local_workers
from mitostroma.errors import InputError, UsageError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measures.outlines import Stencil
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.results.findings import Findings
from mitostroma.slides import Slide
from mitostroma.survey.mask import Survey, check_survey, survey

LEAST_SIDE_UM = 12  # one nucleus
LARGEST_PATCH_MM2 = 1.0  # a patch classifier sees all of a smaller image, glass too
LEAST_BLOCKS_TO_CHECKPOINT = 4  # fewer are run again sooner than stored
_COLOR_SAMPLES = 32
_COLOR_SAMPLE_PX = 256

OnProgress = Callable[[int, int], None]  # pixels done, pixels in all


@dataclass(frozen=True)
class Search:
    """The models that run on one slide."""

    slide: Slide
    models: dict[Role, LoadedModel]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, slide: Slide, tissue: LoadedModel | None, mitosis: LoadedModel | None) -> Self:
        """Leave out a detector that the slide is too coarse for. Raise if nothing can be measured."""
        first = tissue or mitosis
        if first is None:
            raise UsageError("Give a tissue model, a mitosis model or both.")
        if (side_um := min(slide.width_px, slide.height_px) * slide.mpp) < LEAST_SIDE_UM:
            raise InputError(
                f"{slide.path}: too small to analyze: {side_um:.3g} µm across, and the least is "
                f"{LEAST_SIDE_UM} µm. Check its scale, or give a larger image."
            )
        if reason := why_too_coarse(slide, first):
            raise InputError(f"{slide.path}: {reason}. Check its scale, or use a finer scan.")
        if tissue is None:
            return cls(slide, {"mitosis": first})
        if mitosis is None or tissue.card.task == "patch":
            return cls(slide, {"tissue": tissue})
        if reason := why_too_coarse(slide, mitosis):
            return cls(slide, {"tissue": tissue}, (f"Mitoses were not counted: {reason}.",))
        return cls(slide, {"tissue": tissue, "mitosis": mitosis})

    @property
    def classifies_patches(self) -> bool:
        return any(model.card.task == "patch" for model in self.models.values())

    def survey(
        self, region_um: shapely.Geometry | None = None, *, checks_stain: bool = True, threads: int = 1
    ) -> Survey:
        slide = self.slide
        needs_he = checks_stain and any(model.card.stain == "H&E" for model in self.models.values())
        image_mm2 = slide.width_px * slide.height_px * slide.mpp**2 / UM2_PER_MM2
        surveyed = survey(slide, needs_he=needs_he, threads=threads)
        is_patch = self.classifies_patches and region_um is None and image_mm2 <= LARGEST_PATCH_MM2
        if needs_he or not is_patch:
            check_survey(slide, surveyed, region_um, needs_he=needs_he)
        if region_um is not None:
            stencil, chunks = Stencil(region_um, LABEL_MPP), surveyed.ground.chunks.items()
            ground = {box: chunk * stencil.mask(box) for box, chunk in chunks}
            return replace(surveyed, ground=replace(surveyed.ground, chunks=ground))
        return Survey.of_all(slide) if is_patch else surveyed

    def run(
        self,
        surveyed: Survey,
        workers: Workers,
        *,
        checkpoints: Checkpoints | None = None,
        on_progress: OnProgress = lambda done, total: None,
        keeps_probability: bool = False,
        block_px: int = BLOCK_PX,
    ) -> Findings:
        keeps_probability = "tissue" in self.models and (keeps_probability or self.classifies_patches)
        mask = self._within_image(surveyed.mask)
        work = self._plan(mask, keeps_probability, block_px)
        if len(work) < LEAST_BLOCKS_TO_CHECKPOINT:
            checkpoints = None
        assembly = Assembly(mask)
        done, total = 0, sum(block.pixels for block in work)
        for block, job in list(work.items()):
            if checkpoints and (output := checkpoints.load(block)):
                assembly.add(output_box(block, job.model.card.mpp), output)
                done += block.pixels
                del work[block]
        on_progress(done, total)
        with closing(workers.run(work)) as finished:
            for block, output in finished:
                if checkpoints:
                    checkpoints.save(block, output)
                assembly.add(output_box(block, work[block].model.card.mpp), output)
                done += block.pixels
                on_progress(done, total)
        return self._findings(assembly, surveyed, keeps_probability)

    def _within_image(self, mask: SparseMap) -> SparseMap:
        """Drop a last row or column whose centres lie outside the image."""
        image = PixelBox(0, 0, self.slide.width_px, self.slide.height_px)
        inside = SparseMap(LABEL_MPP, label_box(image, self.slide.mpp))
        for box, chunk in mask.chunks.items():
            inside.write(box, chunk)
        return inside

    def _plan(self, mask: SparseMap, keeps_probability: bool, block_px: int) -> dict[Block, Job]:
        work: dict[Block, Job] = {}
        for role, model in self.models.items():
            card = model.card
            blocks = plan_blocks(role, card, mask, self.slide.extent(card.mpp), block_px)
            state = model.method.prepare(_tissue_pixels(self.slide, mask, blocks, card.mpp))
            checks_focus = not work and not self.classifies_patches  # once, with the first model
            work |= dict.fromkeys(blocks, Job(self.slide, model, state, checks_focus, keeps_probability))
        return work

    def _findings(self, assembly: Assembly, surveyed: Survey, keeps_probability: bool) -> Findings:
        labels = assembly.labels() if "tissue" in self.models else assembly.unclassified_labels()
        faults_mm2 = assembly.excluded_mm2()
        if not labels.chunks:
            cause = f" that is free of faults ({', '.join(faults_mm2)}). Scan it again" if faults_mm2 else ""
            raise InputError(f"{self.slide.path}: no tissue found{cause}.")
        detector = self.models.get("mitosis")
        return Findings(
            labels=labels,
            candidates=assembly.candidates(detector.card, labels) if detector else None,
            excluded_mm2=dict(Counter(surveyed.excluded_mm2()) + Counter(faults_mm2)),
            epithelium_probability=assembly.probability() if keeps_probability else None,
            notes=(*self.slide.notes, *self.notes),
        )


def find(
    slide: Slide,
    *,
    tissue: Model | LoadedModel | None,
    mitosis: Model | LoadedModel | None,
    region_um: shapely.Geometry | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    keeps_probability: bool = False,
    block_px: int = BLOCK_PX,
) -> Findings:
    """Return what the models find on one slide, and store nothing.

    Give `LoadedModel`s to open the graphs once for many slides. One worker runs on the calling thread.
    Without a tissue model, all analyzed tissue is labelled Other.
    """
    search = Search.of(
        slide,
        LoadedModel(tissue, "tissue", device) if isinstance(tissue, Model) else tissue,
        LoadedModel(mitosis, "mitosis", device) if isinstance(mitosis, Model) else mitosis,
    )
    with local_workers(workers or available_cores()) as pool:
        findings = search.run(
            search.survey(region_um), pool, keeps_probability=keeps_probability, block_px=block_px
        )
    return replace(findings, region_um=region_um)


def why_too_coarse(slide: Slide, model: LoadedModel) -> str | None:
    card = model.card
    if slide.mpp <= card.coarsest_mpp:
        return None
    return (
        f"at {slide.mpp:.3g} µm/px the image is too coarse for the model '{card.name}', "
        f"which needs {card.coarsest_mpp:.3g} µm/px or finer"
    )


def _tissue_pixels(
    slide: Slide, mask: SparseMap, blocks: list[Block], mpp: float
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
