"""Writing a result's files: after an analysis, and again when what they show has changed."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from mitostroma.files import digest_of, write_bytes
from mitostroma.measure.findings import Findings
from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.report.cell_table import write_cells
from mitostroma.report.geojson import mitosis_features, tissue_features, write_features
from mitostroma.report.label_image import write_labels
from mitostroma.report.overview import read_overview
from mitostroma.report.page import render_page
from mitostroma.results.arrays import pack_findings
from mitostroma.results.crops import OVERVIEW, candidate_crops, gallery_points_um
from mitostroma.results.folder import FINDINGS, MITOSES, REPORT, TISSUE, ResultFolder, crops_of
from mitostroma.results.records import StoreError
from mitostroma.results.result import Result
from mitostroma.results.session import ReviewSession
from mitostroma.results.tables import rebuild_tables
from mitostroma.review.log import Draw, Review
from mitostroma.review.signatures import as_signed, what_stands
from mitostroma.slides import Slide

_STAMP_WITHIN_BYTES = 512  # of the report, which is written last
_EVERYTHING = Draw(kind="exclude", ring_um=((-1e6, -1e6), (1e6, -1e6), (1e6, 1e6), (-1e6, 1e6)))


def publish(
    planned: Result, findings: Findings, slide: Slide, check: Callable[[], None] = lambda: None
) -> Result:
    """Measure and write a new result, all of it or none: none if `check` raises once the slide is read."""
    folder, measurer = ResultFolder(planned.folder), Measurer(findings, planned.run.settings)
    automatic, packed = measurer.automatic(), pack_findings(findings)
    overview, bounds_um = read_overview(slide, findings.labels)
    found = {
        "reason": automatic.reason,
        "notes": automatic.notes,
        "overview_bounds_um": bounds_um,
        "findings_sha256": hashlib.sha256(packed).hexdigest(),
    }
    result = planned.model_copy(update=dict(automatic.figures) | found)
    with folder.replacing() as staging, ThreadPoolExecutor(1) as beside:
        write_bytes(staging.path / FINDINGS, packed)
        del packed  # with cells it is 60 MB for 1,000 mm²
        write_bytes(staging.path / OVERVIEW, overview)
        cells = beside.submit(write_cells, staging.path, findings, planned.run)
        candidate_crops(staging.path, gallery_points_um(automatic), slide)
        _export(staging, result.model_copy(update={"kept_in": staging.path}), Review(), automatic)
        cells.result()
        staging.save_result(result)
        check()
    refresh(folder, with_tables=False)
    return folder.result()


def refresh(folder: ResultFolder, session: ReviewSession | None = None, *, with_tables: bool = True) -> None:
    """Bring the GeoJSON, the report and the tables in line with the first reader's sign-offs."""
    # The review can change again while its files are being written.
    while _is_stale(folder, (seen := _shown(folder))[0]):
        if with_tables:  # first, since the report's stamp says that all is done
            rebuild_tables(folder.path.parent)
        with folder.lock():
            result, review = seen
            if _stamp(_shown(folder)[0]) != _stamp(result) or not _is_stale(folder, result):
                continue
            measurer = (session or ReviewSession(folder)).measurer(result)
            shown = _as_signed(measurer, result, review)
            crops_of(result, gallery_points_um(shown))
            _export(folder, result, review, shown)


def _shown(folder: ResultFolder) -> tuple[Result, Review]:
    """Return the analysis that is signed, or else the latest. A damaged review must not cost the report."""
    latest = folder.analysis()
    with suppress(StoreError):
        reviewed = what_stands(review := folder.review(), latest, latest.analysis_id)
        result = folder.analysis(review) if reviewed.is_of_earlier_analysis else latest
        return result.model_copy(update={"review": reviewed}), review.at_scale(result.run.mpp)
    return latest, Review()


def _as_signed(measurer: Measurer, result: Result, review: Review) -> Measured:
    """Every measurement in the files comes from one bed, and what is not signed is shown as it was found."""
    signed = result.review.signed
    if result.review.verdict:  # a slide that is closed has no bed, and so no mitoses
        return measurer.automatic([*review.all_of(Draw), _EVERYTHING])
    if "mitoses" in signed:
        return replace(measurer.measure(review), figures=signed["mitoses"])
    if "bed" in signed and (drawn := review.all_of(Draw)):
        automatic = measurer.automatic(drawn)
        return replace(automatic, figures=as_signed(automatic.figures, review))
    return replace(measurer.measure(Review()), figures=result.measurements)


def _export(folder: ResultFolder, result: Result, review: Review, shown: Measured) -> None:
    with ThreadPoolExecutor(1) as beside:  # tracing is half of the work, and mostly runs outside Python
        tissue = beside.submit(write_features, folder.path / TISSUE, tissue_features(shown, result.run))
        write_labels(folder.path, shown.findings.labels)
        write_features(folder.path / MITOSES, mitosis_features(shown, result.run))
        page = render_page(result, review, shown, stamp=_stamp(result))
        tissue.result()
    write_bytes(folder.path / REPORT, page.encode(errors="replace"))


def _stamp(result: Result) -> str:
    """Changes with all that the files show."""
    reviewed = result.review.model_dump_json(exclude={"stage", "unsigned", "has_tumor"})
    names = result.slide, result.case, result.specimen, result.roi and result.roi.name
    return digest_of((result.analysis_id, names, reviewed))


def _is_stale(folder: ResultFolder, result: Result) -> bool:
    with suppress(OSError), (folder.path / REPORT).open("rb") as report:
        return _stamp(result).encode() not in report.read(_STAMP_WITHIN_BYTES)
    return True
