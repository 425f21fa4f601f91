"""Reading an output folder as a user's script would."""

import csv

PUBLIC_FILES = ("result.json", "mitoses.geojson", "tissue.geojson", "tissue.ome.tif", "report.html")


def summary_rows(out):
    return list(csv.DictReader((out / "summary.csv").read_text(encoding="utf-8-sig").splitlines()))


def public_files(out):
    """Return the bytes of the tables and of every result's files, by their place in `out`."""
    results = [f"{row['folder']}/{name}" for row in summary_rows(out) for name in PUBLIC_FILES]
    return {name: (out / name).read_bytes() for name in ["summary.csv", "cases.csv", *results]}
