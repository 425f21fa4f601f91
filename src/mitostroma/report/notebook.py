"""A result's automatic analysis as a picture, as tables and as a notebook's display. No slide is opened."""

import io
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mitostroma.errors import InputError, MitostromaError
from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import Measured, measure
from mitostroma.report.cell_table import cell_columns
from mitostroma.report.colors import COLORS
from mitostroma.report.overview import OverviewMarks
from mitostroma.report.templating import TEMPLATES
from mitostroma.results.crops import OVERVIEW, OVERVIEW_QUALITY, encode_jpeg
from mitostroma.results.folder import load_findings
from mitostroma.results.result import Result
from mitostroma.review.log import Review

LINE_PX, DOT_PX = 3, 5


class Shown:
    def __init__(self, result: Result) -> None:
        self._result = result

    @cached_property
    def findings(self) -> Findings:
        if self._result.status != "ok":
            raise self._missing("analysis")
        return load_findings(self._result)

    @cached_property
    def _measured(self) -> Measured:
        return measure(self.findings, Review(), self._result.run.settings)

    def overlay(self) -> Image.Image:
        measured, bounds_um = self._measured, self._result.overview_bounds_um
        assert bounds_um is not None
        marks = OverviewMarks(measured, bounds_um)
        with Image.open(self._result.files / OVERVIEW) as overview:
            image = overview.convert("RGB")
        classes = Image.open(io.BytesIO(marks.class_map_png)).convert("RGBA").resize(image.size)
        image.paste(classes, mask=classes)
        pen, px_per_um = ImageDraw.Draw(image), image.size / np.subtract(bounds_um[2:], bounds_um[:2])
        for name, rings_um in marks.rings_um.items():
            for ring_um in rings_um:
                corners_px = ((ring_um - bounds_um[:2]) * px_per_um).ravel().tolist()
                pen.line(corners_px, "white", LINE_PX + 2)
                pen.line(corners_px, COLORS[name], LINE_PX)
        for centre_px in ((marks.mitoses_um - bounds_um[:2]) * px_per_um).tolist():
            pen.circle(centre_px, DOT_PX, COLORS["Mitosis"], "black")
        return image

    def mitosis_table(self) -> dict[str, NDArray[Any]]:
        if self.findings.candidates is None or self._result.reason == "unfamiliar":
            raise self._missing("count of mitoses")
        mitoses, spot = self._measured.mitoses, self._measured.chosen
        points_um = mitoses.points_um[mitoses.counted]
        x, y = (points_um / self._result.run.mpp).round(2).T
        inside = spot.circle.holds(points_um) if spot and spot.circle else np.zeros(len(x), bool)
        return {"x": x, "y": y, "confidence": mitoses.scores[mitoses.counted], "in_hotspot": inside}

    def cell_table(self) -> dict[str, NDArray[Any]]:
        if self.findings.cells is None:
            raise self._missing("cells")
        return cell_columns(self.findings.cells, self._result.run.mpp)

    def html(self) -> str:
        jpeg = None
        with suppress(MitostromaError, OSError):  # the measurements stand without the folder
            jpeg = encode_jpeg(np.asarray(self.overlay()), quality=OVERVIEW_QUALITY)
        return TEMPLATES.get_template("report/templates/notebook.html").render(result=self._result, jpeg=jpeg)

    def _missing(self, what: str) -> InputError:
        """An empty table would say that there are none."""
        result = self._result
        return InputError(f"{result.slide} has no {what}. {result.error or ' '.join(result.notes)}")
