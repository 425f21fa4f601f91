"""What every importer works with: the files that are there, and a place for those it makes."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mitostroma.datasets.importers.destination import RECORD_NAME
from mitostroma.datasets.manifest import SPLITS
from mitostroma.datasets.sample import Sample, Split
from mitostroma.errors import InputError, MitostromaError, UsageError
from mitostroma.geometry import Points
from mitostroma.inputs.tables import write_csv

IMAGE_SUFFIXES = (".bmp", ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".webp")  # lossless ones first
SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")
PUBLIC_CASE = re.compile(r"TCGA-\w{2}-[A-Z0-9]{4}|CRC-Prim-HE-\d+")
NAME_CHARACTERS = 100


@dataclass
class ImportJob:
    folder: Path
    scratch: Path  # its files are moved beside the manifest once all is done
    manifest: Path
    mpp: float | None = None
    case_pattern: re.Pattern[str] | None = None
    class_names: Mapping[str, str] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # labels or images that the manifest should have
    notes: list[str] = field(default_factory=list)
    guessed_cases: dict[Path, str] = field(default_factory=dict)  # see `case_of`

    @cached_property
    def files(self) -> list[Path]:
        """Every file under the folder, except hidden ones and what an import has written."""
        found, visited = [], set()
        for parent, folders, names in os.walk(self.folder, followlinks=True, onerror=self._unreadable):
            if RECORD_NAME in names or (real := os.path.realpath(parent)) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(filter(_is_visible, folders))
            found += [Path(parent, name) for name in sorted(filter(_is_visible, names))]
        name, manifest = self.manifest.name, self.manifest.resolve()
        return [path for path in found if path.name != name or path.resolve() != manifest]

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def index(self, paths: Iterable[Path], key: Callable[[Path], Hashable]) -> dict[Any, Path]:
        """Keep one file for each key: the lossless one where there are several formats."""
        groups = defaultdict(list)
        for path in paths:
            groups[key(path)].append(path)
        chosen = {}
        for name, group in groups.items():
            first, *others = sorted(group, key=_format_rank)
            if others and _format_rank(first) == _format_rank(others[0]):
                raise InputError(
                    f"{first} and {others[0]} have the same name, so labels cannot be matched to images. "
                    "Remove one, or import each folder on its own."
                )
            chosen[name] = first
        return chosen

    def pairs(
        self, images: Iterable[Path], labels: Iterable[Path], key: Callable[[Path], Hashable]
    ) -> Iterator[tuple[Path, Path]]:
        """Yield each image with the label file of the same key, and report those that lack the other."""
        waiting = self.index(labels, key)
        for name, image in self.index(images, key).items():
            if name in waiting:
                yield image, waiting.pop(name)
            else:
                self.problems.append(f"{image}: it has no label file, so it was left out.")
        self.missing_images(waiting.values())

    def add_public(self, image: Path, case: str, cohort: str, mpp: float, **labels: Any) -> None:
        """Add an image of a public set. Its case and scale hold unless the user gave others."""
        case = self.case_of(image) if self.case_pattern else case
        self.samples.append(Sample(image, case, cohort, "train", self.mpp or mpp, **labels))

    def missing_images(self, labels: Iterable[Path]) -> None:
        self.problems += [f"{path}: its image is missing, so these labels were left out." for path in labels]

    def unknown_class(self, name: str, where: Path) -> None:
        self.problems.append(
            f"{where}: unknown class '{name}', which was left out. "
            f'Say what it is, as in --class "{name}=stroma" or --class "{name}=ignore".'
        )

    def note_unused(self, used: Iterable[Path], why: str) -> None:
        """Name the images and tables that the layout has no place for."""
        if unused := sorted(set(self.with_suffix(*IMAGE_SUFFIXES, ".csv")) - set(used)):
            self.notes.append(f"Not used ({why}): {self.listed(unused)}")

    def listed(self, paths: Iterable[Path]) -> str:
        return ", ".join(path.relative_to(self.folder).as_posix() for path in paths)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Let one bad file fail alone."""
        count = len(self.samples)
        try:
            yield
        except UsageError:
            raise
        except MitostromaError as error:
            del self.samples[count:]
            self.problems.append(str(error))

    def split_and_folders(self, path: Path) -> tuple[Split | None, list[str]]:
        """Return the split that the file's first folder is named after, if any, and its other folders."""
        folders = list(path.relative_to(self.folder).parts[:-1])
        split = SPLITS.get(folders[0].lower()) if folders else None
        return split, folders[1:] if split else folders

    def case_of(self, path: Path, *, case_folder: str | None = None) -> str:
        """Return the patient, from the user's pattern, a folder, or the start of the file's name."""
        if self.case_pattern:
            match = self.case_pattern.search(path.relative_to(self.folder).as_posix())
            if not match or not (case := match[1 if match.re.groups else 0]):
                raise UsageError(f"--case-pattern finds no case in {self.listed([path])}. Widen the pattern.")
            return case
        public, start = PUBLIC_CASE.search(path.name), re.split(r"[_ ]", path.stem)[0]
        own = case_folder or (start if re.search(r"\d", start) else path.stem)
        return self.guessed_cases.setdefault(path, public[0] if public else own)

    def save_image(self, source: Path, ending: str, pixels: NDArray[np.uint8]) -> Path:
        path = self._new_file(source, f"{ending}.png")
        Image.fromarray(pixels).save(path, compress_level=1 if pixels.ndim == 3 else 6)
        return path

    def save_points(self, source: Path, ending: str, marks_px: Mapping[str, Points]) -> Path:
        path = self._new_file(source, f"{ending}.csv")
        rows = (
            {"x": round(x, 2), "y": round(y, 2), "label": label}
            for label, points in marks_px.items()
            for x, y in points.tolist()
        )
        write_csv(path, ("x", "y", "label"), rows)
        return path

    def _new_file(self, source: Path, ending: str) -> Path:
        folders = source.parent.relative_to(self.folder).parts if source.is_relative_to(self.folder) else ()
        stem = re.sub(r"[^\w-]", "_", "_".join((*folders, source.stem)))[-NAME_CHARACTERS:].lstrip("-")
        path, number = self.scratch / f"{stem}{ending}", 1
        while path.exists():
            number += 1
            path = self.scratch / f"{stem}-{number}{ending}"
        return path

    def _unreadable(self, error: OSError) -> None:
        self.problems.append(f"{error.filename}: cannot be read ({error.strerror}). Check its permissions.")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FILES


def _format_rank(path: Path) -> int:
    return IMAGE_SUFFIXES.index(suffix) if (suffix := path.suffix.lower()) in IMAGE_SUFFIXES else 0
