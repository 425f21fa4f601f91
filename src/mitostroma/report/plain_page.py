"""Writing the pages of `study` and `evaluate`, which need no other file, no script and no network."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from mitostroma.errors import UsageError
from mitostroma.files import write_bytes


def refuse_to_overwrite(folder: Path, marks: Mapping[str, bytes]) -> None:
    """`marks` holds what each of our files says near its start, and a user's file of that name does not."""
    for name, mark in marks.items():
        if (path := folder / name).is_file() and mark not in path.read_bytes()[:300]:
            raise UsageError(f"{path} is yours and would be overwritten. Rename it.")


def write_page(
    path: Path, template: str, filters: Mapping[str, Callable[..., str]], **values: object
) -> None:
    """`template` is a path within the package."""
    environment = Environment(
        loader=PackageLoader("mitostroma", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters)
    page = environment.get_template(template).render(values, version=version("mitostroma"))
    write_bytes(path, page.encode(errors="backslashreplace"))  # a file name need not be valid Unicode
