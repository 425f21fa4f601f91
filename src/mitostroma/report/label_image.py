"""The label map as a tiled OME-TIFF."""

import uuid
import zlib
from pathlib import Path

import numpy as np
import tifffile

from mitostroma.classes import Tissue
from mitostroma.files import atomic_path
from mitostroma.measure.bed import map_sha256
from mitostroma.raster import CHUNK_PX, SparseMap
from mitostroma.results.folder import LABELS

UM_PER_CM = 1e4
BLANK_TILE = zlib.compress(bytes(CHUNK_PX**2))


def write_labels(folder: Path, labels: SparseMap) -> None:
    tiles = (
        zlib.compress(labels.chunks[box].tobytes(), 3) if box in labels.chunks else BLANK_TILE
        for box in labels.extent.tiles(CHUNK_PX)
    )
    legend = ", ".join(f"{row:d} {row.key}" for row in Tissue.rows())
    with atomic_path(folder / LABELS) as scratch:
        tifffile.imwrite(
            scratch,
            tiles,
            shape=(labels.extent.height, labels.extent.width),
            dtype=np.uint8,
            tile=(CHUNK_PX, CHUNK_PX),
            compression="zlib",
            photometric="minisblack",
            resolution=(UM_PER_CM / labels.mpp,) * 2,
            resolutionunit="centimeter",
            ome=True,
            metadata={
                "axes": "YX",
                "UUID": str(uuid.UUID(map_sha256(labels)[:32])),  # equal maps give equal files
                "Name": "Tissue classes",
                "Description": f"0 glass or not analyzed, {legend}",
                "PhysicalSizeX": labels.mpp,
                "PhysicalSizeXUnit": "µm",
                "PhysicalSizeY": labels.mpp,
                "PhysicalSizeYUnit": "µm",
            },
        )
