"""The commands of docs/tutorial.md, on made slides and with the shortest training."""

import json
import re
import subprocess
import sys
import urllib.request

import shapely
from documented import commands
from made_slides import tissue, write_svs
from stored_results import rows as read_csv
from tiny_models import draw_figures

FIGURES_PX = [(150, 150), (320, 240), (200, 380)]


def annotate(path):
    shapes = [
        ("Tumor", shapely.box(0, 0, 400, 512)),
        ("Stroma", shapely.box(400, 0, 640, 512)),
        ("Counted", shapely.box(32, 32, 480, 480)),
        *(("Mitosis", shapely.Point(point)) for point in FIGURES_PX),
    ]
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": "annotation", "classification": {"name": name, "color": [0, 0, 0]}},
        }
        for name, shape in shapes
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def check_viewer(arguments, folder):
    command = [sys.executable, "-m", "mitostroma", *arguments, "--no-browser"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
            browser = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            with browser.open(address, timeout=120) as response:
                assert response.headers.get_content_type() == "text/html"
        finally:
            server.terminate()


def test_from_a_slide_to_tuned_models(run, tmp_path):
    (tmp_path / "slides").mkdir()
    for number in range(1, 5):
        rgb = draw_figures(tissue(640, 512, seed=number), [(x / 2, y / 2) for x, y in FIGURES_PX], 0.5)
        annotate(write_svs(tmp_path / f"slides/P{number:02}.svs", rgb).with_suffix(".geojson"))

    for arguments in commands("tutorial.md"):
        if "--minutes" in arguments:
            arguments[arguments.index("--minutes") + 1] = "0.01"
        if arguments[0] == "view":
            check_viewer(arguments, tmp_path)
        else:
            run(*arguments, cwd=tmp_path)

    (first,) = read_csv(tmp_path / "results/summary.csv")
    for name in ("report.html", "tissue.geojson", "mitoses.geojson"):
        assert (tmp_path / "results" / first["folder"] / name).is_file()
    compared = read_csv(tmp_path / "comparison/metrics.csv")
    assert [row["model"] for row in compared] == ["tissue", "lab-tissue", "mitosis", "lab-mitosis"]
    assert all(row["f1"] and row["refused"] == row["cases_trained_on"] == "0" for row in compared)
    assert len({row["model_sha256"] for row in compared}) == 4
    tuned = read_csv(tmp_path / "tuned-results/summary.csv")
    assert [row["status"] for row in tuned] == ["ok"] * 4
    assert all("lab-tissue" in row["models"] and "lab-mitosis" in row["models"] for row in tuned)
