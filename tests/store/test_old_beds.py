"""The beds of formats 1 and 2 share code with today's, and a change there must move no pixel of them.

The hashes are those that release 0.2.0 gave. If this fails, copy the old code into `results/upgrade/bed.py`.
"""

from pathlib import Path

import numpy as np
import pytest
import shapely

from mitostroma.geometry import PixelBox
from mitostroma.measure.bed import cut_bed
from mitostroma.measure.measurer import measure
from mitostroma.raster import SparseMap
from mitostroma.results.folder import ResultFolder, load_findings
from mitostroma.results.upgrade.bed import ClosedBed
from mitostroma.review.log import Draw, Review

# In shares of the image's width and height.
DRAWINGS = {
    "none": [],
    "split": [("in_situ", (0.3, 0, 0.5, 1))],
    "bay": [("benign", (0.25, 0.3, 0.7, 1)), ("exclude", (0, 0, 0.2, 0.3))],
    "put in": [
        ("benign", (0, 0, 1, 1)),
        ("invasive", (0.1, 0.1, 0.3, 0.9)),
        ("invasive", (0.5, 0.4, 1, 0.6)),
    ],
}
BEDS = {
    "format1/out/signed-ea91c793a3": ["a28cb89f", "3e38d4ce", "6ca520a1", "5d21d3c2"],
    "format1/out/region-f2153d45d0": ["24cf867d", "8fd3bdc0", "57960b9f", "cd9abd51"],
    "format2-study/out/signed-878dbdbd35": ["18990093", "f2c7fe60", "90045189", "5b435604"],
    "format2-study/out/earlier-2216988782": ["6fc6f3b8", "8ad9145d", "4382abf2", "736737f6"],
    "format2-study/out/sparse-4902e6bdee": ["9eb76d78", "90ad8de4", "465e1ccc", "b0161074"],
    "format2-study/out/tma-A-1-82da2cf871": ["bce58d4a", "e1d53060", "4129a3a0", "ae33133f"],
}


def bed_hash(findings, settings, drawings):
    _, _, *size_um = findings.labels.extent.bounds_um(findings.labels.mpp)
    boxes = ((kind, shapely.transform(shapely.box(*box), lambda at: at * size_um)) for kind, box in drawings)
    steps = tuple(Draw(kind=kind, ring_um=list(box.exterior.coords)) for kind, box in boxes)
    return measure(findings, Review(actions=steps), settings).bed.sha256[:8]


@pytest.mark.parametrize("sample", BEDS)
def test_an_old_bed_is_as_it_was_under_any_drawing(sample):
    result = ResultFolder(Path(__file__).parent / sample).analysis()
    findings = load_findings(result)
    assert [bed_hash(findings, result.run.settings, each) for each in DRAWINGS.values()] == BEDS[sample]


def scattered_nests():
    """Return 12 × 8 mm of stroma, with nests that form several islands and some that are too small."""
    values = np.full((2000, 3000), 2, np.uint8)
    for x, y, radius in np.random.RandomState(0).randint((0, 0, 8), (3000, 2000, 50), (60, 3)).tolist():
        values[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius] = 1
    labels = SparseMap(4.0, PixelBox(0, 0, 3000, 2000))
    labels.write(labels.extent, values)
    return labels


def test_islands_of_an_old_bed_join_as_they_did():
    labels = scattered_nests()
    envelope = ClosedBed("automatic", labels, labels, True, 1000).envelope([], is_corrected=False)
    assert (len(envelope.geoms), cut_bed(labels, envelope).sha256[:8]) == (5, "9d2a1f3f")
