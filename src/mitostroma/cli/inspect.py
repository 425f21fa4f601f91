"""`mitostroma inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A slide, an image, or a MIRAX or DICOM folder.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show a slide's format, size, levels and scale, as `analyze` reads them."""
    from mitostroma.slides import describe_slide

    info = describe_slide(path)
    notes = list(info.notes)
    if info.scale_fault:
        notes.append(f"{info.scale_fault}: give analyze the true one with --mpp")
    size_mm = [side * info.mpp / 1000 for side in (info.width_px, info.height_px)] if info.mpp else None
    if as_json:
        fields = asdict(info) | {"path": str(info.path.absolute()), "size_mm": size_mm, "notes": notes}
        print(json.dumps(fields, indent=2))
        return
    print(info.path)
    print(f"  Format  {info.format}")
    print(f"  Pixels  {info.width_px} × {info.height_px}")
    print(f"  Scale   {f'{info.mpp:.4g} µm/px' if info.mpp else 'unknown'}")
    if size_mm:
        print(f"  Size    {size_mm[0]:.2f} × {size_mm[1]:.2f} mm")
    for index, ((width, height), downsample) in enumerate(zip(info.levels_px, info.downsamples, strict=True)):
        print(f"  Level {index} {width} × {height}, downsample {downsample:.4g}")
    for note in notes:
        print(f"  Note    {note}")
