"""Slides and ordinary images, read by region at any µm/px."""

# ruff: noqa: F401
from mitostroma.slides.fingerprint import fingerprint_of
from mitostroma.slides.formats import is_slide_file, slide_files, slide_of_folder, slides_in_folder
from mitostroma.slides.opening import describe_slide, open_slide, pixels_of, read_whole_image, scenes_of
from mitostroma.slides.pyramid import GLASS
from mitostroma.slides.slide import Slide, UnreadableRegion
