"""Generated files of formats whose scans do not start at their corner, or that are folders."""

import struct

import cv2
import imagecodecs
import numpy as np
import tifffile
import zarr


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


def write_czi(path, scenes, *, mpp=0.5, is_jpeg_xr=False):
    """Write a Zeiss CZI file with one block for each scene (x, y, rgb), uncompressed or in JPEG XR.

    A scene may also be (x, y, rgb, focal plane, downsample), and is then one more block of the first.
    """

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    def jpeg_xr(rgb):  # the stream is the same, and only its format's id says BGR, as Zeiss writes it
        return imagecodecs.jpegxr_encode(np.ascontiguousarray(rgb)).replace(
            b"\x8d\xc9\x0d", b"\x8d\xc9\x0c", 1
        )

    start, blocks, entries = 32 + 512, b"", b""
    for index, (x, y, rgb, *more) in enumerate(scenes):
        plane, by = more or (0, 1)
        rgb = cv2.resize(rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA)
        axes = {
            b"X": (x, rgb.shape[1] * by),
            b"Y": (y, rgb.shape[0] * by),
            b"C": (0, 1),
            b"S": (0 if more else index, 1),
            b"M": (0, 1),
        } | ({b"Z": (plane, 1)} if more else {})
        entry = struct.pack("<2siqii6xi", b"DV", 3, start + len(blocks), 0, 4 * is_jpeg_xr, len(axes))
        entry += b"".join(
            struct.pack("<4siifi", name, *span, 0, -(-span[1] // by)) for name, span in axes.items()
        )
        pixels = jpeg_xr(rgb) if is_jpeg_xr else rgb[..., ::-1].tobytes()
        head = (struct.pack("<iiq", 0, 0, len(pixels)) + entry).ljust(256, b"\0")
        blocks += segment(b"ZISRAWSUBBLOCK", head + pixels)
        entries += entry
    width, height = np.max([(x + rgb.shape[1], y + rgb.shape[0]) for x, y, rgb, *_ in scenes], axis=0)
    scale = "".join(f'<Distance Id="{axis}"><Value>{mpp * 1e-6}</Value></Distance>' for axis in "XY")
    text = (
        f"<ImageDocument><Metadata><Information><Image><SizeX>{width}</SizeX><SizeY>{height}</SizeY>"
        f"<SizeS>{len(scenes)}</SizeS></Image></Information><Scaling><Items>{scale}</Items></Scaling>"
        "</Metadata></ImageDocument>"
    ).encode()
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(scenes)) + entries)
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(text)) + text)
    places = np.cumsum([start + len(blocks), len(directory), len(metadata)]).tolist()
    header = segment(b"ZISRAWFILE", struct.pack("<ii44xqq4xq", 1, 0, *places).ljust(512, b"\0"))
    path.write_bytes(header + blocks + directory + metadata + segment(b"ZISRAWATTDIR", bytes(256)))
    return path


def write_zarr(path, planes, *, mpp=0.5, zarr_format=2, name="image", channels=(), **options):
    """Write RGB focal planes as an OME-Zarr image of two levels."""
    group = zarr.create_group(path, zarr_format=zarr_format)
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
    datasets = []
    for index, by in enumerate((1, 2)):
        small = [cv2.resize(rgb, None, fx=1 / by, fy=1 / by, interpolation=cv2.INTER_AREA) for rgb in planes]
        samples = np.moveaxis(small, 3, 0)[None]
        group.create_array(str(index), data=samples, chunks=(1, 1, 1, 200, 200), **options)
        scale = {"type": "scale", "scale": [1, 1, 1, mpp * by, mpp * by]}
        datasets.append({"path": str(index), "coordinateTransformations": [scale]})
    described = {
        "multiscales": [{"name": name, "axes": axes, "datasets": datasets}],
        "omero": {"channels": [{"label": label} for label in channels]},
    }
    group.attrs.update(described if zarr_format == 2 else {"ome": described})
    return path
