"""The stored form of maps and of findings: named arrays, compressed."""

import io
import json
import zipfile
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Lesion
from mitostroma.detector_errors import DetectorErrors
from mitostroma.geometry import PixelBox
from mitostroma.measurement import Candidates, Findings, Lesions
from mitostroma.measures import LesionRegion
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.store.records import to_json

Arrays = dict[str, NDArray[Any]]


def pack(arrays: Arrays) -> bytes:
    """Write an `.npz` file. NumPy's own level of compression takes four times as long."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values, allow_pickle=False)
    return packed.getvalue()


def unpack(packed: bytes) -> Arrays:
    return dict(np.load(io.BytesIO(packed)))


def pack_map(name: str, values: SparseMap) -> Arrays:
    boxes, extent = sorted(values.chunks), values.extent
    return {
        f"{name}_mpp": np.array(values.mpp),
        f"{name}_extent": np.array([extent.x, extent.y, extent.width, extent.height]),
        f"{name}_corners": np.array([(box.x, box.y) for box in boxes], np.int64),
        f"{name}_chunks": np.array([values.chunks[box] for box in boxes], np.uint8),
    }


def unpack_map(name: str, arrays: Arrays) -> SparseMap:
    boxes = [PixelBox(x, y, CHUNK_PX, CHUNK_PX) for x, y in arrays[f"{name}_corners"].tolist()]
    chunks = dict(zip(boxes, arrays[f"{name}_chunks"], strict=True))
    return SparseMap(float(arrays[f"{name}_mpp"]), PixelBox(*arrays[f"{name}_extent"].tolist()), chunks)


def pack_findings(findings: Findings) -> bytes:
    arrays = pack_map("labels", findings.labels)
    header: dict[str, object] = {
        "region_um": shapely.to_wkb(findings.region_um, hex=True),
        "exclusions_um": shapely.to_wkb(findings.exclusions_um, hex=True),
        "excluded_mm2": {reason: float(mm2) for reason, mm2 in findings.excluded_mm2.items()},
        "why_no_candidates": findings.why_no_candidates,
        "notes": findings.notes,
    }
    if findings.epithelium_probability is not None:
        arrays |= pack_map("probability", findings.epithelium_probability)
    if (lesions := findings.lesions) is not None:
        header["lesions"] = [(region.kind, region.shape_um.wkb_hex) for region in lesions.regions]
        header["holds_invasive"] = lesions.holds_invasive
        arrays |= pack_map("invasive", lesions.invasive)
    if (found := findings.candidates) is not None:
        header |= {"threshold": found.threshold, "errors": found.errors and found.errors.model_dump()}
        arrays |= {"points_um": found.points_um, "scores": found.scores}
        if found.outlines_um:
            arrays["outline_ends"] = np.cumsum([len(outline) for outline in found.outlines_um])
            arrays["outlines_um"] = np.vstack(found.outlines_um)
    return pack({"header": np.array(to_json(header)), **arrays})


def unpack_findings(packed: bytes) -> Findings:
    arrays = unpack(packed)
    header = json.loads(str(arrays["header"]))
    candidates = lesions = outlines_um = None
    if "outlines_um" in arrays:
        outlines_um = np.split(arrays["outlines_um"], arrays["outline_ends"][:-1])
    if "scores" in arrays:
        errors = header["errors"] and DetectorErrors(**header["errors"])
        candidates = Candidates(
            arrays["points_um"], arrays["scores"], outlines_um, header["threshold"], errors
        )
    if "lesions" in header:
        regions = tuple(LesionRegion(Lesion(kind), shapely.from_wkb(wkb)) for kind, wkb in header["lesions"])
        lesions = Lesions(regions, unpack_map("invasive", arrays), header["holds_invasive"])
    return Findings(
        labels=unpack_map("labels", arrays),
        candidates=candidates,
        lesions=lesions,
        region_um=shapely.from_wkb(header["region_um"]),
        exclusions_um=shapely.from_wkb(header["exclusions_um"]),
        excluded_mm2=header["excluded_mm2"],
        why_no_candidates=header.get("why_no_candidates", "not_searched"),
        notes=tuple(header["notes"]),
        epithelium_probability=unpack_map("probability", arrays) if "probability_mpp" in arrays else None,
    )
