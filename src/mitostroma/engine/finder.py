"""From a slide to its findings: which models can run on it, its survey, the search and the assembly."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import shapely

from mitostroma.classes import Lesion, Tissue
from mitostroma.engine.assembly import sound_tissue, with_candidates, with_lesions
from mitostroma.engine.block import LABELS, TOO_SOFT
from mitostroma.engine.memory import memory_released_after
from mitostroma.engine.plan import BLOCK_PX
from mitostroma.engine.sampling import label_box
from mitostroma.engine.search import Layer, OnProgress, search, stored_name
from mitostroma.engine.workers import Workers, available_cores, local_workers
from mitostroma.errors import OutOfRange, UsageError
from mitostroma.geometry import UM2_PER_MM2, PixelBox
from mitostroma.measure.columns import Reason
from mitostroma.measure.findings import Findings
from mitostroma.measure.layout import Settings, close_invasive
from mitostroma.measure.outlines import polygons_of
from mitostroma.measure.tumor_cells import gatherings_um
from mitostroma.models.card import Card
from mitostroma.models.folder import Model
from mitostroma.models.graph import Device
from mitostroma.models.runners import LoadedModel
from mitostroma.results.arrays import pack_map, unpack_map
from mitostroma.results.layers import LayerStore
from mitostroma.slides import Slide
from mitostroma.survey.facts import Facts, why_no_count
from mitostroma.survey.mask import NoTissue, Survey, check_survey, survey

LEAST_SIDE_UM = 12  # one nucleus
AROUND_BED_UM = 150.0  # the detector looks this far beyond it, so that a small correction needs no search
PROGRESS_STEPS = 1000  # of each layer
LARGEST_PATCH_MM2 = 1.0  # a patch classifier sees all of a smaller image, glass too


class Finder:
    """The models that can run on one slide. Raises if nothing can be measured on it."""

    def __init__(
        self,
        slide: Slide,
        models: Iterable[LoadedModel],
        store: LayerStore | None = None,
        *,
        threads: int = 1,
    ) -> None:
        self.slide, self._store, self._threads = slide, store or LayerStore(None), threads
        self.image_mm2 = slide.width_px * slide.height_px * slide.mpp**2 / UM2_PER_MM2
        first, *others = models
        if (side_um := min(slide.width_px, slide.height_px) * slide.mpp) < LEAST_SIDE_UM:
            raise OutOfRange(
                f"{slide.path}: too small to analyze: {side_um:.3g} µm across, and the least is "
                f"{LEAST_SIDE_UM} µm. Check its scale, or give a larger image.",
                "too_small",
            )
        if cause := why_too_coarse(slide, first.card):
            raise OutOfRange(f"{slide.path}: {cause}. Check its scale, or use a finer scan.", "too_coarse")
        self._classifies_patches = first.card.task == "patch"
        self.models, self._left_out = [first], dict[str, tuple[Reason, str]]()
        for model in [] if self._classifies_patches else others:
            if cause := why_too_coarse(slide, model.card):
                loss = (
                    "Mitoses were not counted" if model.is_detector else "All epithelium counts as invasive"
                )
                self._left_out[model.layer] = "too_coarse", f"{loss}: {cause}."
            else:
                self.models.append(model)
        self._needs_he = any(model.card.stain == "H&E" for model in self.models)
        self._layers: dict[str, Layer] = {}
        self._beds_um: dict[shapely.Geometry | None, shapely.Geometry] = {}  # by region: see `search`

    @cached_property
    @memory_released_after()
    def survey(self) -> Survey:
        name = stored_name("survey", self.slide, self._needs_he)
        if not (stored := self._store.load(name)):
            made = survey(self.slide, needs_he=self._needs_he, threads=self._threads)
            stored = pack_map("ground", made.ground) | pack_map("colors", made.colors)
            stored["facts"] = np.array(made.facts.model_dump_json())
            if "unreadable" not in made.excluded_mm2():  # it is tried again in the next run
                self._store.save(name, stored)
        ground, colors = (unpack_map(kind, stored).packed() for kind in ("ground", "colors"))
        return Survey(ground, colors, Facts.model_validate_json(str(stored["facts"])))

    def check(self, region_um: shapely.Geometry | None, *, checks_stain: bool = True) -> None:
        """Refuse a region that holds no tissue, or another stain."""
        if self._needs_he or not self._takes_all:
            check_survey(self.slide, self.survey, region_um, needs_he=self._needs_he and checks_stain)

    def search(
        self,
        regions_um: Sequence[shapely.Geometry | None],
        workers: Workers,
        *,
        on_progress: OnProgress = lambda done, total: None,
        keeps_probability: bool = False,
        block_px: int = BLOCK_PX,
        automatic: Settings | None = None,
        own_beds_um: Collection[shapely.Geometry | None] = (),
    ) -> None:
        """Run each model where those before it call for it.

        The lesion model runs where epithelial cells gather. With `automatic`, the detector keeps to the bed
        that these settings give, in each region that is not a user's own bed.
        """
        slide = self.slide
        # Without a last row or column whose centres lie outside the image.
        extent = label_box(PixelBox(0, 0, slide.width_px, slide.height_px), slide.mpp)
        keeps_probability |= self._classifies_patches
        maps = {
            "tissue": (LABELS, Tissue.EPITHELIUM.key) if keeps_probability else (LABELS,),
            "lesion": tuple(row.key for row in Lesion.rows()),
            "mitosis": (TOO_SOFT,) if self.models[-1].card.least_sharpness else (),
        }
        self._layers, self._beds_um = {}, {}
        for model in self.models:
            if refusal := why_no_count(self.facts, model.card):
                if not self._layers:
                    raise OutOfRange(f"{slide.path}: {refusal[1]}.", refusal[0])
                self._left_out[model.layer] = refusal
            else:
                checks_focus = not self._layers and not self._classifies_patches  # once, with the first
                self._layers[model.layer] = Layer(model, extent, maps[model.layer], checks_focus)

        def report(layers_done: int, done: int, total: int) -> None:
            steps = PROGRESS_STEPS * layers_done + PROGRESS_STEPS * done // total
            on_progress(steps, PROGRESS_STEPS * len(self._layers))

        for at, (name, layer) in enumerate(self._layers.items()):
            places_um = [
                self._place(name, each, None if each in own_beds_um else automatic) for each in regions_um
            ]
            search(
                slide, self._searched, layer, places_um, workers, self._store, partial(report, at), block_px
            )

    @memory_released_after()
    def _place(
        self, layer: str, region_um: shapely.Geometry | None, automatic: Settings | None
    ) -> shapely.Geometry | None:
        if layer == "lesion":
            found = sound_tissue(self._searched, self._layers, region_um)
            return gatherings_um(found.labels, found.cells)
        if layer == "mitosis" and automatic:
            found = self._without_candidates(region_um)
            if not found.is_unfamiliar:
                bed_um = close_invasive(found, automatic, ()).buffer(AROUND_BED_UM, quad_segs=2)
                self._beds_um[region_um] = polygons_of(bed_um)
        return self._beds_um.get(region_um, region_um)

    @memory_released_after()
    def findings(self, region_um: shapely.Geometry | None) -> Findings:
        """Return what lies in one of the regions that were searched."""
        found = self._without_candidates(region_um)
        if not found.labels.chunks:
            faults = ", ".join(found.excluded_mm2)
            cause = f" that is free of faults ({faults}). Scan it again" if faults else ""
            raise NoTissue(f"{self.slide.path}: no tissue found{cause}.")
        if detector := self._layers.get("mitosis"):
            found = replace(found, searched_um=self._beds_um.get(region_um))
            found = with_candidates(found, detector, region_um, knows_cells="tissue" in self._layers)
        notes = (
            *self.slide.notes,
            *self._searched.facts.notes,
            *(() if found.cells else self._why_no_cells()),
            *(note for _, note in self._left_out.values()),
        )
        reason, _ = self._left_out.get("mitosis", ("not_searched", ""))
        return replace(found, notes=notes, why_no_candidates=reason)

    def _without_candidates(self, region_um: shapely.Geometry | None) -> Findings:
        return with_lesions(sound_tissue(self._searched, self._layers, region_um), self._layers.get("lesion"))

    def _why_no_cells(self) -> list[str]:
        card = self.models[0].card
        cause = (
            f"nuclei need a scan of {card.cells.max_mpp:g} µm/px or finer"
            if card.cells
            else f"the tissue model '{card.name}' finds no cells"
        )
        return [f"No TILs, tumor cell share or mitotic index: {cause}."] if card.task == "tissue" else []

    @property
    def facts(self) -> Facts:
        return self._searched.facts

    @property
    def device(self) -> str:
        """Where the findings were computed, which may have been in an earlier run or on a cluster."""
        return "; ".join(sorted({device for layer in self._layers.values() for device in layer.devices}))

    @property
    def _takes_all(self) -> bool:
        return self._classifies_patches and self.image_mm2 <= LARGEST_PATCH_MM2

    @cached_property
    def _searched(self) -> Survey:
        return Survey.of_all(self.slide) if self._takes_all else self.survey


def find(
    slide: Slide,
    *,
    tissue: Model | LoadedModel | None,
    mitosis: Model | LoadedModel | None,
    lesion: Model | LoadedModel | None = None,
    region_um: shapely.Geometry | None = None,
    workers: int | None = None,
    device: Device = "cpu",
    keeps_probability: bool = False,
    is_all_tissue: bool = False,
    block_px: int = BLOCK_PX,
) -> Findings:
    """Return what the models find on one slide, and store nothing.

    Give `LoadedModel`s to open the graphs once for many slides. One worker runs on the calling thread.
    Without a tissue model, all analyzed tissue is labelled Other. `is_all_tissue` is for an image too small
    to tell its glass or its stain by.
    """
    given = {"tissue": tissue, "lesion": tissue and lesion, "mitosis": mitosis}
    models = [LoadedModel(m, name, device) if isinstance(m, Model) else m for name, m in given.items() if m]
    if not models:
        raise UsageError("Give a tissue model, a mitosis model or both.")
    finder = Finder(slide, models)
    if is_all_tissue:
        finder.survey = Survey.of_all(slide)
    else:
        finder.check(region_um)
    with local_workers(workers or available_cores()) as pool:
        finder.search([region_um], pool, keeps_probability=keeps_probability, block_px=block_px)
    return replace(finder.findings(region_um), region_um=region_um)


def why_too_coarse(slide: Slide, card: Card) -> str | None:
    if slide.mpp <= card.coarsest_mpp:
        return None
    return (
        f"at {slide.mpp:.3g} µm/px the image is too coarse for the model '{card.name}', "
        f"which needs {card.coarsest_mpp:.3g} µm/px or finer"
    )
