"""The stored form of maps and of findings: named arrays, compressed."""

import io
import json
import zipfile
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mitostroma.classes import Lesion
from mitostroma.geometry import PixelBox
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.points import PointTable
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.results.records import Fields, to_json

Arrays = dict[str, NDArray[Any]]

_PLAIN = ("excluded_mm2", "why_no_candidates", "notes", "is_unfamiliar")  # fields of `Findings`
_CHUNK = np.dtype((np.uint8, (CHUNK_PX, CHUNK_PX)))
_SHAPES = ("region_um", "exclusions_um", "searched_um")


def pack(arrays: Arrays, maps: Iterable[tuple[str, SparseMap]] = ()) -> bytes:
    """Write an `.npz` file. NumPy's own level of compression takes four times as long."""
    packed = io.BytesIO()
    of_maps = (item for each in maps for item in pack_map(*each).items())  # unpacked one at a time
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, values in chain(arrays.items(), of_maps):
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
        f"{name}_chunks": np.fromiter(map(values.chunks.get, boxes), _CHUNK, len(boxes)),  # held once
    }


def unpack_map(name: str, arrays: Arrays) -> SparseMap:
    boxes = [PixelBox(x, y, CHUNK_PX, CHUNK_PX) for x, y in arrays[f"{name}_corners"].tolist()]
    chunks = dict(zip(boxes, arrays[f"{name}_chunks"], strict=True))
    return SparseMap(float(arrays[f"{name}_mpp"]), PixelBox(*arrays[f"{name}_extent"].tolist()), chunks)


def pack_points(name: str, table: PointTable) -> Arrays:
    arrays: Arrays = {f"{name}_points_um": table.points_um, f"{name}_scores": table.scores}
    if table.classes is not None:
        arrays[f"{name}_classes"] = table.classes
    if table.outlines_um:
        arrays[f"{name}_outline_ends"] = np.cumsum([len(outline) for outline in table.outlines_um])
        arrays[f"{name}_outlines_um"] = np.vstack(table.outlines_um)
    return arrays


def unpack_points(name: str, arrays: Arrays) -> PointTable:
    ends = arrays.get(f"{name}_outline_ends")
    outlines_um = None if ends is None else np.split(arrays[f"{name}_outlines_um"], ends[:-1])
    found = arrays[f"{name}_points_um"], arrays[f"{name}_scores"], outlines_um
    return PointTable(*found, classes=arrays.get(f"{name}_classes"))


def pack_findings(findings: Findings) -> bytes:
    """Every field that is a layer is stored under its name, by its type."""
    header = {name: getattr(findings, name) for name in _PLAIN}
    header |= {name: shapely.to_wkb(getattr(findings, name), hex=True) for name in _SHAPES}
    maps = {name: layer for name, layer in vars(findings).items() if isinstance(layer, SparseMap)}
    arrays: Arrays = {}
    for name, layer in vars(findings).items():
        if isinstance(layer, PointTable):
            arrays |= pack_points(name, layer)
    if (lesions := findings.lesions) is not None:
        header["lesions"] = [(region.kind, region.shape_um.wkb_hex) for region in lesions.regions]
        maps["invasive"] = lesions.invasive
    if (found := findings.candidates) is not None:
        header |= {"threshold": found.threshold, "errors": found.errors and found.errors.model_dump()}
    return pack({"header": np.array(to_json(header)), **arrays}, maps.items())


def unpack_findings(packed: bytes) -> Findings:
    arrays = unpack(packed)
    return findings_from(arrays, json.loads(str(arrays["header"])))


def findings_from(arrays: Arrays, header: Fields) -> Findings:
    values = {name: header[name] for name in _PLAIN}
    values |= {name: shapely.from_wkb(header.get(name)) for name in _SHAPES}
    values |= {"notes": tuple(header["notes"]), "candidates": None}
    for name in Findings.__dataclass_fields__:
        if f"{name}_chunks" in arrays:
            values[name] = unpack_map(name, arrays)
        elif f"{name}_scores" in arrays:
            values[name] = unpack_points(name, arrays)
    if found := values["candidates"]:
        errors = header["errors"] and DetectorErrors(**header["errors"])
        values["candidates"] = Candidates(**vars(found), threshold=header["threshold"], errors=errors)
    if "lesions" in header:
        regions = tuple(LesionRegion(Lesion(kind), shapely.from_wkb(wkb)) for kind, wkb in header["lesions"])
        values["lesions"] = Lesions(regions, unpack_map("invasive", arrays))
    return Findings(**values)
