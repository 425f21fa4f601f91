"""Stored samples of any depth and layout as 8-bit RGB."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from mitostroma.geometry import Rgb
from mitostroma.slides.source import GLASS


def white_level(samples: NDArray) -> float:
    """Return the value that means white. Cameras store 10, 12 or 14 bits in 16, and seldom say so."""
    if samples.dtype == np.uint8:
        return 255
    brightest = float(np.nanmax(samples))
    if samples.dtype.kind in "fb" and brightest <= 1.5:
        return 1
    return next((2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def to_bytes(samples: NDArray, white: float) -> NDArray[np.uint8]:
    if samples.dtype == np.uint8:
        return samples
    scaled = np.nan_to_num(samples.astype(np.float32) * np.float32(255 / white))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


def on_glass(samples: NDArray[np.uint8]) -> Rgb:
    """Return (height, width, 1 to 4) grey or RGB samples as RGB, with glass behind what is transparent."""
    channels = samples.shape[2]
    if channels == 3:
        return samples
    if channels < 3:
        rgb = cv2.cvtColor(samples[..., 0], cv2.COLOR_GRAY2RGB)
    else:
        rgb = cv2.cvtColor(samples, cv2.COLOR_RGBA2RGB)
    if channels == 1 or samples[..., -1].min() == 255:
        return np.asarray(rgb, np.uint8)
    alpha = samples[..., -1:].astype(np.uint16)
    return ((rgb * alpha + GLASS * (255 - alpha) + 127) // 255).astype(np.uint8)


def srgb_converter(icc_profile: bytes | None) -> Callable[[Rgb], Rgb] | None:
    """Return the conversion from an RGB profile to sRGB, or None if there is nothing to convert."""
    if not icc_profile:
        return None
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(profile).startswith("sRGB"):
            return None
        transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # a damaged profile, or one for grey or CMYK: every viewer then shows the stored values
    return lambda rgb: np.asarray(transform.apply(Image.fromarray(rgb)))
