"""Generated slides. They test plumbing, geometry and limits, never accuracy."""

import cv2
import numpy as np
import tifffile

GLASS = (242, 242, 242)


def tissue(width, height, *, mpp=0.5, seed=0):
    """Return an RGB field that passes for sharp H&E: pink fibres, with nests of crowded purple nuclei."""
    random = np.random.default_rng(seed)

    def noise(grain_um):
        shape = (max(round(side * mpp / grain_um), 2) for side in (height, width))
        coarse = random.standard_normal(tuple(shape), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    nests = noise(120) > 0.2
    eosin = (0.55 + 0.14 * noise(1.5) + 0.1 * noise(8)).clip(0.1)
    nuclei = np.zeros((height, width), np.uint8)
    count = round(width * height * mpp**2 / 130)
    for x, y, angle, chance in random.random((count, 4)) * (width, height, 180, 1):
        if nests[int(y), int(x)] or chance < 0.1:
            axes = max(round(4 / mpp), 1), max(round(2.8 / mpp), 1)
            cv2.ellipse(nuclei, (int(x), int(y)), axes, angle, 0, 360, 1, -1)
    hematoxylin = (0.06 + 0.2 * nests + nuclei * (0.95 + 0.2 * noise(1))).clip(0).astype(np.float32)
    stains = np.array([[0.65, 0.07], [0.8, 0.9], [0.29, 0.25]], np.float32)  # absorbance of R, G, B
    absorbance = cv2.transform(np.dstack([hematoxylin, eosin]), stains)
    return (GLASS[0] * np.exp(-absorbance)).astype(np.uint8)


def glass(width, height):
    return np.full((height, width, 3), GLASS, np.uint8)


def on_glass(width, height, discs, *, mpp=0.5, seed=0):
    """Return glass with a disc of tissue at each (x, y, radius), in pixels."""
    is_tissue = np.zeros((height, width), np.uint8)
    for x, y, radius in discs:
        cv2.circle(is_tissue, (round(x), round(y)), round(radius), 1, -1)
    return paved(is_tissue, mpp=mpp, seed=seed)


def paved(is_tissue, *, mpp=0.5, seed=0):
    """Return tissue where the mask is set, and glass elsewhere. One field is repeated, which is quick."""
    height, width = is_tissue.shape
    field = tissue(min(width, 1024), min(height, 1024), mpp=mpp, seed=seed)
    whole = cv2.copyMakeBorder(field, 0, height - len(field), 0, width - field.shape[1], cv2.BORDER_REFLECT)
    return cv2.copyTo(whole, is_tissue.astype(np.uint8), glass(width, height))


def write_svs(path, rgb, *, mpp=0.5, downsamples=(1, 4), tile_px=256, **options):
    """Write an Aperio-style pyramid of JPEG tiles; with `mpp=None` it has no scale. Return the path."""
    height, width = rgb.shape[:2]
    scale = "" if mpp is None else f"|MPP = {mpp}"
    options = {"compression": "jpeg", "compressionargs": {"level": 85}, **options}
    with tifffile.TiffWriter(path) as tiff:
        for downsample in downsamples:
            size = width // downsample, height // downsample
            whole = rgb[: size[1] * downsample, : size[0] * downsample]
            tiff.write(
                cv2.resize(whole, size, interpolation=cv2.INTER_AREA),
                tile=(tile_px, tile_px),
                metadata=None,
                description=f"Aperio Image Library (generated)\n{width}x{height}|AppMag = 20{scale}",
                **options,
            )
            if downsample == 1:  # an SVS file's second page is its thumbnail
                thumbnail = cv2.resize(rgb, (64, 64), interpolation=cv2.INTER_NEAREST)
                tiff.write(thumbnail, metadata=None, description="Aperio Image Library (generated)")
    return path


def write_image(path, rgb):
    """Write a PNG, JPEG or BMP, by the path's ending. Return the path."""
    path.write_bytes(cv2.imencode(path.suffix.lower(), rgb[..., ::-1])[1].tobytes())
    return path


def damage_tile(path, column, row, *, page=0):
    """End one JPEG tile halfway, and blank the rest of it."""
    with tifffile.TiffFile(path) as tiff:
        stored = tiff.pages[page]
        index = row * stored.chunked[1] + column
        offset, count = stored.dataoffsets[index], stored.databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + count // 2)
        file.write(b"\xff\xd9".ljust(count - count // 2, b"\0"))
