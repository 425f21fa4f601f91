"""Time TIAToolbox's engines and `mitostroma.analyze` on one small slide. See docs/speed.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from paved_slide import MPP, choose_squares, write_solid_slide
from stages import profile_analysis
from timing import describe_machine, keep_to_cores, print_table


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--python", required=True, help="the interpreter of an environment with TIAToolbox")
    parser.add_argument("--fields", type=Path, help="a manifest of H&E fields; without one, the demo slide")
    parser.add_argument("--split", default="val", help="the manifest's split to pave with")
    parser.add_argument(
        "--side-um", type=float, default=448, help="multiples of 224 fill TIAToolbox's patches"
    )
    parser.add_argument("--random-weights", action="store_true", help="download none of TIAToolbox's weights")
    parser.add_argument("--cores", type=int, default=2, help="cores to use")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    cores = keep_to_cores(options.cores)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        slide, job, times = scratch / "solid.svs", scratch / "job.json", scratch / "times.json"
        side_px = int(options.side_um / MPP)
        write_solid_slide(slide, choose_squares(options.fields, options.split, scratch), side_px)
        job.write_text(
            json.dumps({"slide": str(slide), "cores": cores, "random_weights": options.random_weights})
        )
        command = [options.python, Path(__file__).with_name("tiatoolbox_engines.py"), job, times]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            sys.exit("TIAToolbox failed. If it could not download its weights, add --random-weights.")
        theirs = json.loads(times.read_text())
        profile = profile_analysis(slide, scratch / "out", workers=cores, device="cpu")
        ours = profile.cpu_s.total(), sum(profile.cpu_s[graph] for graph in profile.shapes)
    area_mm2 = (side_px * MPP / 1000) ** 2
    weights = "random weights" if options.random_weights else "its own weights"
    print(f"{describe_machine(cores)}. TIAToolbox ran with {weights}, on torch {theirs['torch']}.")
    print("Imports are not timed. Loading the models is timed for mitostroma only.")
    rows = theirs["times"] | {"mitostroma, both models and the report": ours}
    print_table(
        f"{area_mm2:.2f} mm² of tissue at 40x",
        ["Engine", "CPU per mm² (s)", "Of that in the networks (s)"],
        [[name, *(f"{cpu_s / area_mm2:.1f}" for cpu_s in times_s)] for name, times_s in rows.items()],
    )


if __name__ == "__main__":
    main()
