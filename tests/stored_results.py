"""Storing generated findings as results, and reading the public files back as an outside program would."""

import csv
import hashlib
import json
import math

import shapely
from PIL import Image, PngImagePlugin

from mitostroma.measure.layout import Settings
from mitostroma.report.exports import publish
from mitostroma.results.folder import ResultFolder
from mitostroma.results.output import claim_output_folder, stand_in
from mitostroma.results.result import ModelRecord, Provenance, Result
from mitostroma.results.roster import Outcome, RosterRow, roster_of
from mitostroma.slides import open_slide

DETECTOR = ModelRecord(
    name="detector",
    task="mitosis",
    method="custom",
    sha256="0" * 64,
    threshold=0.5,
    false_positives_per_mm2=3,
)


def store(tmp_path, findings, name="slide.png", *, mpp=3.7, settings=None, **source):
    """Publish `findings` for a plain image of their size, into `tmp_path`/out."""
    path = tmp_path / name
    if not path.exists():
        _, _, width_um, height_um = findings.labels.extent.bounds_um(findings.labels.mpp)
        own = PngImagePlugin.PngInfo()
        own.add_text("name", ascii(name))  # or all would be one slide
        image = Image.new("RGB", (int(width_um / mpp), int(height_um / mpp)), (225, 160, 195))
        image.save(path, compress_level=1, pnginfo=own)
    claim_output_folder(tmp_path / "out")
    key = hashlib.sha256(ascii((name, source.get("region"))).encode()).hexdigest()[:10]
    folder = ResultFolder(tmp_path / "out" / f"slide-{key}")
    with open_slide(path, override_mpp=mpp) as slide:
        run = Provenance(
            program_version="1",
            width_px=slide.width_px,
            height_px=slide.height_px,
            mpp=mpp,
            mpp_source="list",
            models=[DETECTOR],
            settings=settings or Settings(),
        )
        known = {"fingerprint": slide.fingerprint, "region_wkt_um": shapely.to_wkt(findings.region_um)}
        planned = Result(path=path, folder=folder.path, status="ok", provenance=run, **known, **source)
        enter(tmp_path / "out", RosterRow(**dict(planned.source), folder=folder.path.name, shapes=""))
        publish(planned, findings, slide)
    return folder


def store_failure(out, path, *, case=None, **outcome):
    enter(
        out, stand_in(RosterRow(path=path, case=case, folder="none-0123456789", outcome=Outcome(**outcome)))
    )


def enter(out, row):
    with roster_of(out).editing():
        roster_of(out).save([row])


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def shapes(path, class_name):
    """Return one class's shapes, having checked the whole file against the rules of QuPath's importer."""
    collection = json.loads(path.read_text(encoding="utf-8"))
    assert collection["type"] == "FeatureCollection"
    found = []
    for feature in collection["features"]:
        properties, geometry = feature["properties"], feature["geometry"]
        assert properties["objectType"] in ("annotation", "detection")
        name, color = properties["classification"]["name"], properties["classification"]["color"]
        assert ":" not in name
        assert [type(channel) for channel in color] == [int] * 3
        assert all(math.isfinite(value) for value in properties.get("measurements", {}).values())
        assert geometry["type"] in ("Point", "MultiPoint", "Polygon", "MultiPolygon")
        shape = shapely.from_geojson(json.dumps(geometry))  # refuses a ring that is not closed
        assert not shape.is_empty
        assert shapely.set_precision(shape, 0.01, mode="pointwise").is_valid
        if name == class_name:
            found.append(shape)
    return found
