"""Make docs/images/viewer.jpg: the demo's carcinoma, analyzed by the bundled models, in the viewer."""

import argparse
import tempfile
from pathlib import Path

from demo_slide import CARCINOMA, CARCINOMA_MPP, fetch_demo_slide
from running_viewer import running_viewer, slide_page, wait_for_pictures

from mitostroma import analyze

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slide", type=Path, help="by default the demo's carcinoma, which is downloaded")
    parser.add_argument("-o", "--out", type=Path, default=ROOT / "docs/images/viewer.jpg")
    options = parser.parse_args()
    slide = options.slide or fetch_demo_slide(ROOT / "build/demo/ovarian-carcinoma.jpg", CARCINOMA)
    with tempfile.TemporaryDirectory() as out:
        analyze(slide, Path(out), mpp=None if options.slide else CARCINOMA_MPP)
        with running_viewer(Path(out)) as link, slide_page(link, pixel_ratio=1.5) as page:
            page.keyboard.press("Enter")  # on from the bed
            for key in "ot":
                page.keyboard.press(key)
            wait_for_pictures(page)
            page.screenshot(path=options.out, quality=80)
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
