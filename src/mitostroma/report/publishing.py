"""Writing a result's files: after an analysis, and again when its review changes."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import shapely

from mitostroma.errors import InputError
from mitostroma.files import atomic_path
from mitostroma.report.geojson import write_mitoses, write_tissue
from mitostroma.report.label_image import write_labels
from mitostroma.report.overview import read_overview
from mitostroma.report.page import render_page
from mitostroma.results import (
    Findings,
    Measurement,
    Measurer,
    Provenance,
    Result,
    ResultFolder,
    Review,
    ReviewSession,
    SignOff,
    Source,
    StoreError,
    rebuild_tables,
)
from mitostroma.results.crops import figure_crops, gallery_points_um, store_crops
from mitostroma.results.folder import (
    FINDINGS,
    LABELS,
    MITOSES,
    OVERVIEW,
    REPORT,
    REVIEWED,
    TISSUE,
    ReviewedRecord,
    stamp,
)
from mitostroma.results.storage import pack_findings
from mitostroma.slides import Slide

REGION_TOLERANCE_UM = 2.0


def publish(
    folder: ResultFolder, source: Source, provenance: Provenance, findings: Findings, slide: Slide
) -> Result:
    """Measure and write a new result, all of it or none. A review is applied and left as it is."""
    measurer = Measurer(findings, provenance.settings)
    automatic = measurer.measure(Review())
    packed = pack_findings(findings)
    overview, bounds_um = read_overview(slide, findings.labels)
    region_um = findings.region_um and findings.region_um.simplify(REGION_TOLERANCE_UM)
    result = Result(
        **dict(source),
        **dict(automatic.figures),
        status="ok",
        notes=automatic.notes,
        folder=folder.path,
        provenance=provenance,
        region_wkt_um=shapely.to_wkt(region_um, rounding_precision=1),
        overview_bounds_um=bounds_um,
        findings_sha256=hashlib.sha256(packed).hexdigest(),
    )
    with folder.replacing() as staging:
        reviewed = measurer.measure(_readable_review(folder, result))
        _write_bytes(staging, FINDINGS, packed)
        _write_bytes(staging, OVERVIEW, overview)
        write_labels(staging.path / LABELS, findings.labels)
        _export(staging, result, measurer, reviewed, crop_from=slide)
        staging.save_result(result)
    _clear_failure_of_whole_slide(folder, source)
    return folder.result()


def reuse(folder: ResultFolder, source: Source, provenance: Provenance) -> Result | None:
    """Return the stored result if nothing that it depends on has changed, with the list's latest columns."""
    if not folder.is_current(provenance):
        return None
    with folder.lock():
        if not folder.is_current(provenance):  # another run replaced it while this one waited
            return None
        stored = folder.automatic_result()
        result = stored.model_copy(update=dict(source))
        review = _readable_review(folder, result)
        if result != stored or _exports_are_stale(folder, result, review):
            measurer = Measurer(folder.findings(result), provenance.settings)
            _export(folder, result, measurer, measurer.measure(review))
            folder.save_result(result)
        folder.clear_failure()
    _clear_failure_of_whole_slide(folder, source)
    return folder.result()


def refresh(folder: ResultFolder, session: ReviewSession | None = None) -> None:
    """Bring the tables, the GeoJSON and the report in line with the review. The slide need not be there."""
    # The review can change again while its files are being written.
    while _exports_are_stale(folder, stored := folder.automatic_result(), folder.review(stored)):
        with folder.lock():
            result, measurer = (session or ReviewSession(folder)).analysis()
            review = folder.review(result)
            if _exports_are_stale(folder, result, review):
                _export_review(folder, result, measurer, measurer.measure(review))


def _export_review(folder: ResultFolder, result: Result, measurer: Measurer, reviewed: Measurement) -> None:
    folder.save_reviewed_record(_record(result, reviewed, is_exported=False))
    rebuild_tables(folder.path.parent)
    points_um = gallery_points_um(reviewed)
    if None in figure_crops(folder, points_um):
        with suppress(InputError), folder.open_slide() as slide:
            figure_crops(folder, points_um, slide)
    _export(folder, result, measurer, reviewed)


def _export(
    folder: ResultFolder,
    result: Result,
    measurer: Measurer,
    reviewed: Measurement,
    *,
    crop_from: Slide | None = None,
) -> None:
    """Write what a sign-off changes. A part that is not signed is shown as it was found."""
    findings, automatic = measurer.findings, measurer.measure(Review())
    bed_from = reviewed if reviewed.is_signed("bed") else automatic
    mitoses_from = reviewed if reviewed.is_signed("mitoses") else automatic
    with ThreadPoolExecutor(1) as beside:  # tracing is half of the work, and mostly runs outside Python
        tissue = beside.submit(write_tissue, folder.path / TISSUE, findings, bed_from, result.run)
        if crop_from is not None:
            store_crops(
                folder, np.vstack([gallery_points_um(automatic), gallery_points_um(reviewed)]), crop_from
            )
        write_mitoses(folder.path / MITOSES, findings, mitoses_from, result.run)
        shown = result.model_copy(update=dict(reviewed.reviewed))
        page = render_page(
            folder, shown, findings, bed_from=bed_from, mitoses_from=mitoses_from, reviewed=reviewed
        )
        _write_bytes(folder, REPORT, page.encode(errors="replace"))
        tissue.result()
    if reviewed.sign_offs:
        folder.save_reviewed_record(_record(result, reviewed, is_exported=True))
    else:
        (folder.path / REVIEWED).unlink(missing_ok=True)


def _record(result: Result, reviewed: Measurement, *, is_exported: bool) -> ReviewedRecord:
    return ReviewedRecord(
        stamp=stamp(result, reviewed.review), figures=reviewed.reviewed, is_exported=is_exported
    )


def _exports_are_stale(folder: ResultFolder, result: Result, review: Review) -> bool:
    if not review.all_of(SignOff):
        return (folder.path / REVIEWED).exists()
    record = folder.reviewed_record()
    return not (record and record.is_exported and record.stamp == stamp(result, review))


def _readable_review(folder: ResultFolder, result: Result) -> Review:
    """A damaged review must not cost the analysis. It stays on disk, and the summary says what is wrong."""
    try:
        return folder.review(result)
    except StoreError:
        return Review()


def _clear_failure_of_whole_slide(folder: ResultFolder, source: Source) -> None:
    """An input that failed before it was split into regions or cores has a folder of its own."""
    if source.region is not None:
        ResultFolder.of(folder.path.parent, source.model_copy(update={"region": None})).clear_failure()


def _write_bytes(folder: ResultFolder, name: str, content: bytes) -> None:
    with atomic_path(folder.path / name) as scratch:
        scratch.write_bytes(content)
