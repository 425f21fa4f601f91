"""Time the viewer's tiles and decisions on a large slide that this script makes, and print a Markdown table.

Run it on an idle machine. See docs/review.md.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import httpx
import numpy as np
from paved_slide import MPP, SQUARE_PX, PavedSlide, choose_squares, write_paved_slide
from running_viewer import running_viewer, slide_page, wait_for_pictures
from timing import describe_machine, keep_to_cores, print_table

from mitostroma import open_slide
from mitostroma.classes import Tissue
from mitostroma.geometry import Points
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.layout import Settings
from mitostroma.models.detector_errors import DetectorErrors
from mitostroma.raster import LABEL_MPP, SparseMap
from mitostroma.report.exports import publish
from mitostroma.results.folder import ResultFolder
from mitostroma.results.output import claim_output_folder
from mitostroma.results.result import Provenance, Result
from mitostroma.slides import Slide
from mitostroma.viewer.tiles import TILE_PX

THRESHOLD = 0.5
WEAK_PER_FIGURE = 4  # candidates below the threshold, which every decision is also matched against
LEVELS = 8
DRAWINGS = 5
TILE, DECISION = "Slide tile", "Decision: saved, measured and answered"
KEY = "Decision in Chromium: from the key to the new count, painted"
TARGETS_MS = {TILE: 100, "Tissue map tile": 100, "Density tile": 100, DECISION: 200, KEY: 200}
REJECT_IN_PAGE = """() => new Promise((resolve) => {
    const [count, start] = [document.getElementById("running"), performance.now()];
    const painted = () => setTimeout(() => resolve(performance.now() - start));
    new MutationObserver(() => requestAnimationFrame(painted)).observe(count, { childList: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "r", bubbles: true }));
})"""

random = np.random.default_rng(0)


def points_on_tissue_um(paved: PavedSlide, count: int) -> Points:
    corners_px = random.choice([(box.x, box.y) for box in paved.tissue], count)
    return (corners_px + random.uniform(0, SQUARE_PX, (count, 2))) * MPP


def made_findings(paved: PavedSlide, slide: Slide, figures: int) -> Findings:
    """No model runs: the darker half of the tissue is epithelium, and the figures lie at random."""
    extent = slide.extent(LABEL_MPP)
    green = cv2.GaussianBlur(slide.read(extent, LABEL_MPP)[..., 1], (0, 0), 3)
    is_tissue = green < 235
    classes = np.where(green < np.median(green[is_tissue]), Tissue.EPITHELIUM, Tissue.STROMA)
    labels = SparseMap(LABEL_MPP, extent)
    labels.write(extent, (classes * is_tissue).astype(np.uint8))
    scores = np.append(
        random.uniform(THRESHOLD, 1, figures), random.uniform(0.05, THRESHOLD, WEAK_PER_FIGURE * figures)
    )
    points_um = points_on_tissue_um(paved, len(scores))
    errors = DetectorErrors.stated(3.0)
    return Findings(labels, Candidates(points_um, scores.astype(np.float32), None, THRESHOLD, errors))


def store_made_result(paved: PavedSlide, folder: ResultFolder, figures: int) -> Result:
    claim_output_folder(folder.path.parent)
    with open_slide(paved.path) as slide:
        size = {"width_px": slide.width_px, "height_px": slide.height_px}
        run = Provenance(
            program_version="", mpp=MPP, mpp_source="file", models=[], settings=Settings(), **size
        )
        planned = Result(
            path=paved.path, fingerprint=slide.fingerprint, folder=folder.path, status="ok", provenance=run
        )
        return publish(planned, made_findings(paved, slide, figures), slide)


class Stopwatch:
    """Asks the server as the slide page does, one request at a time."""

    def __init__(self, link: str, folder: ResultFolder) -> None:
        origin, _, self._token = link.partition("/?token=")
        self._client = httpx.Client(
            base_url=f"{origin}/results/{folder.path.name}/", trust_env=False, timeout=None
        )
        self.times_ms: dict[str, list[float]] = defaultdict(list)
        self._client.get("thumbnail")  # answered once the server has started
        self.state = self.ask("Opening the slide", "GET", "state").json()

    def ask(self, task: str, method: str, path: str, body: object = None, **query: object) -> httpx.Response:
        start_s = time.perf_counter()
        reply = self._client.request(method, path, json=body, params={"token": self._token, **query})
        self.times_ms[task].append(1000 * (time.perf_counter() - start_s))
        return reply.raise_for_status()

    def act(self, task: str, **action: object) -> None:
        self.state = self.ask(
            task, "POST", "actions", action, revision=self.state["revision"], mpp=MPP
        ).json()

    def tiles(self, points_um: Points) -> None:
        """Ask for the tiles that hold these points at every level, each tile once."""
        for layer, task in {"slide": TILE, "tissue": "Tissue map tile", "density": "Density tile"}.items():
            for level in range(LEVELS):
                for column, row in np.unique((points_um / MPP).astype(int) // (TILE_PX << level), axis=0):
                    self.ask(task, "GET", f"tiles/{layer}/{level}/{column}/{row}")

    def decisions(self) -> None:
        """Decide every figure that is left in the hot spots."""
        for spot in self.state["spots"]:
            for x_um, y_um, _, verdict, _ in spot["candidates"]:
                if not verdict:
                    self.act(DECISION, kind=str(random.choice(["accept", "reject"])), point_um=(x_um, y_um))


def run(options: argparse.Namespace, scratch: Path) -> bool:
    cores = keep_to_cores(options.cores)
    paved = write_paved_slide(
        scratch / "paved.svs", choose_squares(options.fields, "val", scratch), options.mm2
    )
    out = scratch / "out"
    result = store_made_result(paved, folder := ResultFolder(out / "paved-0123456789"), options.figures)

    with running_viewer(out) as link:
        watch = Stopwatch(link, folder)
        watch.tiles(points_on_tissue_um(paved, options.places))
        with slide_page(link) as page:
            page.keyboard.press("Enter")  # on from the bed
            wait_for_pictures(page)
            for _ in range(min(options.keys, watch.state["spots"][0]["undecided"] - 1)):
                watch.times_ms[KEY].append(page.evaluate(REJECT_IN_PAGE))
                page.wait_for_timeout(300)  # the quickest hand
        watch.state = watch.ask("State of the review", "GET", "state").json()
        watch.decisions()
        for corner_um in points_on_tissue_um(paved, DRAWINGS):
            ring_um = corner_um + np.array([(0, 0), (500, 0), (500, 500), (0, 500)])
            watch.act(
                "Exclusion: new bed, hot spots and stroma field", kind="exclude", ring_um=ring_um.tolist()
            )
        watch.act("Sign-off, with all files rewritten", kind="sign", part="bed", name="Benchmark")

    print(f"{describe_machine(cores)}.")
    print_table(
        f"{result.tissue_mm2:.0f} mm² of tissue at 40x with {result.mitoses:,} figures",
        ["Task", "Times", "Median (ms)", "95th percentile (ms)", "Slowest (ms)", "Target (ms)"],
        [
            [
                task,
                str(len(ms)),
                *(f"{np.percentile(ms, q):,.0f}" for q in (50, 95, 100)),
                str(TARGETS_MS.get(task, "")),
            ]
            for task, ms in watch.times_ms.items()
        ],
    )
    return all(np.percentile(ms, 95) < TARGETS_MS.get(task, np.inf) for task, ms in watch.times_ms.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--fields", type=Path, help="a manifest of H&E fields; without one, the demo slide")
    parser.add_argument("--mm2", type=float, default=100, help="the slide's tissue")
    parser.add_argument("--figures", type=int, default=5000, help="figures above the threshold")
    parser.add_argument("--places", type=int, default=40, help="random places whose tiles are read")
    parser.add_argument("--keys", type=int, default=40, help="decisions made in the browser")
    parser.add_argument("--cores", type=int, default=2, help="cores for the server and the browser together")
    with tempfile.TemporaryDirectory() as scratch:
        if not run(parser.parse_args(), Path(scratch)):
            sys.exit("A 95th percentile is over its target.")


if __name__ == "__main__":
    main()
