"""The stored forms of findings and of the JSON records."""

import io
import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from mitostroma.errors import MitostromaError
from mitostroma.geometry import PixelBox
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.results.findings import Candidates, Findings
from mitostroma.results.result import FORMAT_VERSION
from mitostroma.strict import describe_faults

Record = TypeVar("Record", bound=BaseModel)
Arrays = dict[str, NDArray[Any]]


class StoreError(MitostromaError):
    """A stored result or review cannot be read."""


class NewerFormat(StoreError):
    """A later version of the program wrote it, so it is neither read nor replaced."""


def to_json(fields: dict[str, Any]) -> str:
    text = json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode() + "\n"  # a file name need not be valid Unicode


def read_record(path: Path, schema: type[Record], *, remedy: str, **added: object) -> Record:
    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or not isinstance(version := fields.pop("format_version", None), int):
            raise ValueError("it has no format version")
        if version > FORMAT_VERSION:
            raise NewerFormat(f"{path} has format {version}, newer than this program. Upgrade mitostroma.")
        fields.pop("units", None)
        return schema.model_validate(fields | added)
    except ValidationError as error:
        raise StoreError(f"{path} is damaged ({describe_faults(error)}). {remedy}") from error
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} cannot be read ({error}). {remedy}") from error


def pack_findings(findings: Findings) -> bytes:
    arrays = _pack_map("labels", findings.labels)
    header: dict[str, object] = {
        "region_um": None if findings.region_um is None else findings.region_um.wkb_hex,
        "exclusions_um": None if findings.exclusions_um is None else findings.exclusions_um.wkb_hex,
        "excluded_mm2": {reason: float(mm2) for reason, mm2 in findings.excluded_mm2.items()},
        "notes": findings.notes,
    }
    if findings.epithelium_probability is not None:
        arrays |= _pack_map("probability", findings.epithelium_probability)
    if (found := findings.candidates) is not None:
        header |= {"threshold": found.threshold, "false_positives_per_mm2": found.false_positives_per_mm2}
        arrays |= {"points_um": found.points_um, "scores": found.scores}
        if found.outlines_um:
            arrays["outline_ends"] = np.cumsum([len(outline) for outline in found.outlines_um])
            arrays["outlines_um"] = np.vstack(found.outlines_um)
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, header=np.array(to_json(header)), **arrays)
    return packed.getvalue()


def unpack_findings(packed: bytes) -> Findings:
    arrays = dict(np.load(io.BytesIO(packed)))
    header = json.loads(str(arrays["header"]))
    candidates = None
    if "scores" in arrays:
        outlines_um = None
        if "outlines_um" in arrays:
            outlines_um = np.split(arrays["outlines_um"], arrays["outline_ends"][:-1])
        candidates = Candidates(
            arrays["points_um"],
            arrays["scores"],
            outlines_um,
            header["threshold"],
            header["false_positives_per_mm2"],
        )
    return Findings(
        labels=_unpack_map("labels", arrays),
        candidates=candidates,
        region_um=shapely.from_wkb(header["region_um"]),
        exclusions_um=shapely.from_wkb(header["exclusions_um"]),
        excluded_mm2=header["excluded_mm2"],
        epithelium_probability=_unpack_map("probability", arrays) if "probability_mpp" in arrays else None,
        notes=tuple(header["notes"]),
    )


def _pack_map(name: str, values: SparseMap) -> Arrays:
    boxes, extent = sorted(values.chunks), values.extent
    return {
        f"{name}_mpp": np.array(values.mpp),
        f"{name}_extent": np.array([extent.x, extent.y, extent.width, extent.height]),
        f"{name}_corners": np.array([(box.x, box.y) for box in boxes], np.int64),
        f"{name}_chunks": np.array([values.chunks[box] for box in boxes], np.uint8),
    }


def _unpack_map(name: str, arrays: Arrays) -> SparseMap:
    boxes = [PixelBox(x, y, CHUNK_PX, CHUNK_PX) for x, y in arrays[f"{name}_corners"].tolist()]
    chunks = dict(zip(boxes, arrays[f"{name}_chunks"], strict=True))
    return SparseMap(float(arrays[f"{name}_mpp"]), PixelBox(*arrays[f"{name}_extent"].tolist()), chunks)
