"""Which files are slides, and which files make up one slide together."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_IMAGES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp"}
_TIFFS = {".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"}
_SCANS = {".ndpi", ".mrxs", ".scn", ".bif", ".dcm", ".dicom", ".vms", ".vmu", ".svslide", ".czi", ".avs"}
_OTHER_SCANS = {".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".tmap", ".mdsx", ".mds", ".zyp", ".ozx"}
_OTHER_CAMERAS = {".oir", ".zvi", ".nd2", ".lif", ".dng", ".heic", ".heif"}
_OTHER_CODECS = {".avif", ".jp2", ".j2k", ".jpx", ".jxl", ".jxr"}
# Slides all the same: each gets an error that says how to convert it, and is not skipped in silence.
UNSUPPORTED_SUFFIXES = _OTHER_SCANS | _OTHER_CAMERAS | _OTHER_CODECS
_SUFFIXES = _IMAGES | _TIFFS | _SCANS | UNSUPPORTED_SUFFIXES
_DICOM_MAGIC = slice(128, 132)
_SERIES_INSTANCE_UID = 0x0020000E


def is_slide_file(path: Path) -> bool:
    """Tell by its ending, in any letter case. DICOM files often have none, and are told by their content."""
    return not is_clutter(path.name) and (
        path.suffix.lower() in _SUFFIXES or _is_dicom(path) or is_zarr(path)
    )


def is_zarr(path: Path) -> bool:
    """An OME-Zarr slide is a folder."""
    marks = (os.path.isfile(path / name) for name in (".zgroup", "zarr.json"))  # noqa: PTH113 (never raises)
    return os.path.isdir(path) and (path.suffix.lower() == ".zarr" or any(marks))  # noqa: PTH112


def slide_of_folder(folder: Path) -> Path | None:
    """Return the slide whose own folder this is: OME-Zarr, or MIRAX with its file beside it."""
    mirax = (folder.with_name(folder.name + suffix) for suffix in (".mrxs", ".MRXS") if folder.name)
    return folder if is_zarr(folder) else next(filter(os.path.isfile, mirax), None)


def slide_files(path: Path) -> list[Path]:
    """Return every file that holds part of the slide at `path`, that one first. Of OME-Zarr, its folder."""
    suffix = path.suffix.lower()
    parts: Iterable[Path] = ()
    if suffix == ".mrxs":
        parts = path.with_suffix("").rglob("*")
    elif suffix == ".vsi":
        parts = path.with_name(f"_{path.stem}_").rglob("*")
    elif suffix in (".vms", ".vmu"):
        named = {line.partition(b"=")[2].strip() for line in path.read_bytes().splitlines()}
        parts = (file for file in path.parent.iterdir() if file.name.encode() in named)
    elif series := _dicom_series(path):
        parts = (file for file in path.parent.iterdir() if _dicom_series(file) == series)
    others = (file for file in parts if file != path and not is_clutter(file.name) and file.is_file())
    return [path, *sorted(others)]


def slides_in_folder(folder: Path) -> dict[Path, list[Path]]:
    """Return each slide directly in `folder`, once, with all its files (some may lie in a subfolder)."""
    groups: dict[Path | str, list[Path]] = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if is_zarr(file) or (file.is_file() and is_slide_file(file)):
            groups[_dicom_series(file) or file].append(file)
    slides = {files[0]: files if isinstance(key, str) else slide_files(key) for key, files in groups.items()}
    parts = {part for files in slides.values() for part in files[1:]}  # a VMS slide's are JPEG files
    return {path: files for path, files in slides.items() if path not in parts}


def is_clutter(name: str) -> bool:
    """What macOS and Windows leave in the folders that they show or copy."""
    return name.startswith("._") or name.lower() in (".ds_store", "thumbs.db", "desktop.ini")


def _dicom_series(path: Path) -> str | None:
    """OpenSlide would tell too, but only by opening every file of the folder for each one."""
    if not _is_dicom(path):
        return None
    from pydicom.filereader import read_partial  # slow to import

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            header = read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_INSTANCE_UID)
            return str(header.SeriesInstanceUID)
        except Exception:  # a damaged file is a slide of its own, and fails when it is opened
            return None


def _is_dicom(path: Path) -> bool:
    if path.suffix.lower() in _IMAGES | _TIFFS or path.name.upper() == "DICOMDIR":
        return False
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_DICOM_MAGIC.stop)[_DICOM_MAGIC] == b"DICM"
    return False
