"""Time `mitostroma analyze` against OpenSlide on slides that this script makes, and print Markdown tables.

Run it on an idle machine. See docs/speed.md.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import openslide
import tifffile
from paved_slide import MPP, TILE_PX, PavedSlide, choose_bystanders, choose_squares, write_paved_slide
from stages import profile_analysis
from timing import Cost, describe_machine, keep_to_cores, measure_mitostroma, print_table

from mitostroma.geometry import Rgb
from mitostroma.models.runners import LAYERS

GLASS_SLIDE_PX = 200_000
DECODED_SQUARES = 150  # 10 mm²


class Benchmark:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.scratch = scratch
        self.cores = keep_to_cores(options.cores)
        self.models = {f"{layer}_model": getattr(options, f"{layer}_model") for layer in LAYERS}
        self.squares = choose_squares(options.fields, options.split, scratch)

    def slide(self, tissue_mm2: float, side_px: int = 0, around: Sequence[Rgb] = ()) -> PavedSlide:
        path = self.scratch / f"{tissue_mm2:g}-{side_px}-{len(around)}.svs"
        return write_paved_slide(path, self.squares, tissue_mm2, side_px=side_px, around=around)

    def analyze(self, source: Path, *options: object) -> Cost:
        models = [f"--{name.replace('_', '-')}={model}" for name, model in self.models.items()]
        out = self.scratch / f"{source.name}.out"
        return measure_mitostroma(
            "analyze", source, "-o", out, "--workers", self.cores, "--device=cpu", *models, *options
        )

    def against_openslide(self, slide: PavedSlide, cost: Cost, what: str = "tumor") -> None:
        with openslide.OpenSlide(slide.path) as reader:
            start_s = time.perf_counter()
            for box in slide.tissue:
                reader.read_region((box.x, box.y), 0, (box.width, box.height))
            read_s = time.perf_counter() - start_s
        again_s = self.analyze(slide.path, "--hotspot-area", 3).wall_s
        rows = {
            "`mitostroma analyze`, the whole command": cost.wall_s,
            "The same with another `--hotspot-area`, reports included": again_s,
            "OpenSlide, one thread, reading the tissue at full resolution": read_s,
            "Decoding its JPEG tiles directly, one thread": _decoding_s(slide, cv2.IMREAD_COLOR),
            "Decoding them at half size, one thread": _decoding_s(slide, cv2.IMREAD_REDUCED_COLOR_2),
        }
        print_table(
            f"{slide.tissue_mm2:.0f} mm² of {what} at 40x",
            ["Task", "Time (s)", "Per mm² (s)", "Against OpenSlide"],
            [
                [task, f"{s:.1f}", f"{s / slide.tissue_mm2:.3f}", f"{s / read_s:.2f}×"]
                for task, s in rows.items()
            ],
        )

    def where_time_goes(self, slide: PavedSlide) -> None:
        profile = profile_analysis(
            slide.path, self.scratch / "profiled", workers=self.cores, device="cpu", **self.models
        )
        rows = []
        for stage, cpu_s in profile.cpu_s.most_common():
            name, work = stage, ["", ""]
            if stage in profile.shapes:
                name, gflop = f"Network `{'/'.join(Path(stage).parts[-2:])}`", profile.gflop(stage)
                work = [f"{gflop / slide.tissue_mm2:.1f}", f"{gflop / cpu_s:.0f}"]
            rows.append(
                [name, f"{cpu_s / slide.tissue_mm2:.3f}", f"{cpu_s / profile.cpu_s.total():.0%}", *work]
            )
        print_table(
            f"Where the time goes, on {slide.tissue_mm2:.0f} mm²",
            ["Stage", "CPU per mm² (s)", "Share", "GFLOP per mm²", "GFLOP/s per core"],
            rows,
        )

    def by_size(self, costs: list[tuple[PavedSlide, Cost]]) -> None:
        rows = [
            [
                f"{slide.tissue_mm2:,.0f}",
                f"{slide.side_px:,}",
                f"{cost.wall_s:.1f}",
                f"{cost.wall_s / slide.tissue_mm2:.3f}",
                self._busy(cost),
                f"{cost.peak_mb:.0f}",
            ]
            for slide, cost in costs
        ]
        header = ["Tissue (mm²)", "Side (px)", "Time (s)", "Per mm² (s)", "Cores busy", "Peak memory (MB)"]
        print_table("By size", header, rows)

    def small_jobs(self, images: int) -> None:
        helps = [measure_mitostroma("--help") for _ in range(5)]
        rows = [
            ["`mitostroma --help`, median of 5", f"{statistics.median(c.wall_s for c in helps):.2f}", "", ""]
        ]
        if images:
            folder = self.scratch / "images"
            folder.mkdir()
            encoded = [cv2.imencode(".jpg", square[..., ::-1])[1].tobytes() for square in self.squares]
            for number in range(images):
                ending = str(number).encode()  # or copies would share their findings
                (folder / f"{number}.jpg").write_bytes(encoded[number % len(encoded)] + ending)
            for task in (f"{images:,} JPEG images of 1,024 px a side, in one call", "The same call again"):
                cost = self.analyze(folder, "--mpp", MPP)
                rows.append([task, f"{cost.wall_s:.1f}", self._busy(cost), f"{cost.peak_mb:.0f}"])
        print_table("Small jobs", ["Task", "Time (s)", "Cores busy", "Peak memory (MB)"], rows)

    def _busy(self, cost: Cost) -> str:
        return f"{cost.cpu_s / cost.wall_s / self.cores:.0%}"


def _decoding_s(slide: PavedSlide, flags: int) -> float:
    """Time a part of the tissue, and scale to all of it."""
    squares = slide.tissue[:DECODED_SQUARES]
    tiles = [tile for square in squares for tile in square.tiles(TILE_PX)]
    with tifffile.TiffFile(slide.path) as tiff, slide.path.open("rb") as file:
        offsets, counts = tiff.pages.first.dataoffsets, tiff.pages.first.databytecounts
        start_s = time.perf_counter()
        for tile in tiles:
            index = tile.y // TILE_PX * (slide.side_px // TILE_PX) + tile.x // TILE_PX
            file.seek(offsets[index])
            cv2.imdecode(np.frombuffer(file.read(counts[index]), np.uint8), flags)
    return (time.perf_counter() - start_s) * len(slide.tissue) / len(squares)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--fields", type=Path, help="a manifest of H&E fields; without one, the demo slide")
    parser.add_argument("--split", default="val", help="the manifest's split to pave with")
    parser.add_argument("--mm2", type=float, default=100, help="the main slide's tissue; a tenth is run too")
    parser.add_argument("--huge", action="store_true", help="also run ten times that tissue")
    parser.add_argument(
        "--glass", action="store_true", help="also run a tenth on a 200,000 px slide of glass"
    )
    parser.add_argument("--images", type=int, default=1000, help="small images in one call; 0 for none")
    parser.add_argument("--cores", type=int, default=2, help="cores to use")
    parser.add_argument(
        "--mixed", type=Path, nargs="+", help="manifests with stroma, fat and benign rows, for a second slide"
    )
    for layer in LAYERS:
        parser.add_argument(f"--{layer}-model", default=layer, help="a bundled name or a folder")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(options, Path(scratch))
        packages = ", ".join(f"{name} {version(name)}" for name in ("mitostroma", "onnxruntime"))
        print(f"{describe_machine(benchmark.cores)}, {packages}, OpenSlide {openslide.__library_version__}.")
        small, slide = benchmark.slide(options.mm2 / 10), benchmark.slide(options.mm2)
        costs = [(one, benchmark.analyze(one.path)) for one in (small, slide)]
        benchmark.against_openslide(*costs[1])
        benchmark.where_time_goes(slide)
        if options.mixed:
            mixed = benchmark.slide(options.mm2, around=choose_bystanders(options.mixed))
            benchmark.against_openslide(
                mixed, benchmark.analyze(mixed.path), "mostly stroma, fat and benign tissue"
            )
        extras = [(options.mm2 * 10, 0)] * options.huge + [(options.mm2 / 10, GLASS_SLIDE_PX)] * options.glass
        for tissue_mm2, side_px in extras:
            extra = benchmark.slide(tissue_mm2, side_px)
            costs.append((extra, benchmark.analyze(extra.path)))
            extra.path.unlink()
        benchmark.by_size(costs)
        benchmark.small_jobs(options.images)


if __name__ == "__main__":
    main()
