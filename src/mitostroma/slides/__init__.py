"""Slides and ordinary images, read by region at any µm/px."""

from mitostroma.slides.fingerprint import fingerprint_of
from mitostroma.slides.formats import is_slide_file, slide_files, slide_of_folder, slides_in_folder
from mitostroma.slides.opening import (
    SlideInfo,
    describe_slide,
    open_slide,
    pixels_of,
    read_whole_image,
    scenes_of,
)
from mitostroma.slides.pyramid import GLASS
from mitostroma.slides.slide import Slide, UnreadableRegion

__all__ = [
    "GLASS",
    "Slide",
    "SlideInfo",
    "UnreadableRegion",
    "describe_slide",
    "fingerprint_of",
    "is_slide_file",
    "open_slide",
    "pixels_of",
    "read_whole_image",
    "scenes_of",
    "slide_files",
    "slide_of_folder",
    "slides_in_folder",
]
