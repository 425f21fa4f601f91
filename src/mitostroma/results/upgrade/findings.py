"""`findings.npz` of formats 1 and 2. A sign-off names that file by its hash, so it is never rewritten."""

import json
import re
from dataclasses import replace

from mitostroma.measure.bed import area_mm2
from mitostroma.measure.findings import Findings
from mitostroma.results.arrays import findings_from, unpack
from mitostroma.results.result import Result
from mitostroma.results.upgrade.bed import ClosedBed


def settled_findings(packed: bytes, result: Result, *, gap_um: float) -> Findings:
    arrays, errors = unpack(packed), result.run.detector_errors
    for starts, layer in (("points_um|scores|outline", "candidates"), ("probability", "epithelium")):
        arrays |= {f"{layer}_{name}": values for name, values in arrays.items() if re.match(starts, name)}
    header = {"why_no_candidates": "not_searched", "is_unfamiliar": False} | json.loads(str(arrays["header"]))
    found = findings_from(arrays, header | {"errors": errors and dict(errors)})
    bed = ClosedBed(
        source="whole image"
        if area_mm2(found.labels) < result.run.settings.hotspot_area_mm2
        else "automatic",
        labels=found.labels,
        invasive=found.lesions.invasive if found.lesions else found.labels,
        holds_invasive=bool(header.get("holds_invasive", True)),
        gap_um=gap_um,
    )
    return replace(found, settled_bed=bed)
