"""Generated files of scanner formats whose scanned area does not start at their corner."""

import struct

import cv2
import tifffile


def write_leica(path, rgb, offset_px, *, mpp=0.5):
    """Write a Leica SCN file with the scan at `offset_px` on a larger glass."""
    height, width = rgb.shape[:2]
    x, y, across, down = (round(px * mpp * 1000) for px in (*offset_px, width, height))
    description = f"""<?xml version="1.0"?>
<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="{2 * (x + across)}" sizeY="{2 * (y + down)}"><image>
<pixels sizeX="{width}" sizeY="{height}"><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
<view sizeX="{across}" sizeY="{down}" offsetX="{x}" offsetY="{y}"/>
<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
</scanSettings></image></collection></scn>"""
    tifffile.imwrite(
        path,
        rgb,
        tile=(256, 256),
        compression="jpeg",
        description=description,
        metadata=None,
        resolution=(1e4 / mpp, 1e4 / mpp),
        resolutionunit="centimeter",
    )
    return path


def write_mirax(path, rgb, offset_tiles, *, mpp=0.5):
    """Write a MIRAX slide of 256 px tiles, with the scan starting at tile `offset_tiles`."""
    folder, across, down, slide_id = path.with_suffix(""), 16, 16, "0" * 32
    folder.mkdir()
    pixels, entries = b"", []
    for y in range(0, rgb.shape[0], 256):
        for x in range(0, rgb.shape[1], 256):
            tile = cv2.imencode(".jpg", rgb[y : y + 256, x : x + 256, ::-1])[1].tobytes()
            number = (offset_tiles[1] + y // 256) * across + offset_tiles[0] + x // 256
            entries += [number, len(pixels), len(tile), 0]
            pixels += tile
    head = f"01.02{slide_id}".encode()
    start = len(head)
    pointers = [start + 8, 0, start + 12, 0, start + 20, len(entries) // 4, 0, *entries]
    (folder / "Index.dat").write_bytes(head + struct.pack(f"<{len(pointers)}i", *pointers))
    (folder / "Data0000.dat").write_bytes(pixels)
    (folder / "Slidedat.ini").write_text(f"""[GENERAL]
SLIDE_VERSION=01.03
SLIDE_ID={slide_id}
IMAGENUMBER_X={across}
IMAGENUMBER_Y={down}
OBJECTIVE_MAGNIFICATION=20
CameraImageDivisionsPerSide=1
[HIERARCHICAL]
INDEXFILE=Index.dat
HIER_COUNT=1
HIER_0_NAME=Slide zoom level
HIER_0_COUNT=1
HIER_0_VAL_0_SECTION=LEVEL_0
NONHIER_COUNT=1
NONHIER_0_NAME=Unused
NONHIER_0_COUNT=1
[DATAFILE]
FILE_COUNT=1
FILE_0=Data0000.dat
[LEVEL_0]
OVERLAP_X=0
OVERLAP_Y=0
MICROMETER_PER_PIXEL_X={mpp}
MICROMETER_PER_PIXEL_Y={mpp}
IMAGE_CONCAT_FACTOR=0
IMAGE_FILL_COLOR_BGR=16777215
IMAGE_FORMAT=JPEG
DIGITIZER_WIDTH=256
DIGITIZER_HEIGHT=256
""")
    path.write_bytes(cv2.imencode(".jpg", rgb[::16, ::16])[1].tobytes())  # only a preview
    return path
