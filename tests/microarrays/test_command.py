"""A microarray with its map, from the list to the patient table."""

import made_slides
from made_arrays import centres_um, discs, grid
from stored_results import rows
from tiny_models import draw_in_epithelium, tiny_mitosis_model, tiny_tissue_model

ALL_EPITHELIUM = {"activation": "softmax", "mean": [0, 200, 0]}  # so that every dot counts


def test_each_patient_gets_her_own_cores_or_the_slide_fails(run, tmp_path):
    """A-2 is lost, C-3 is a control, and an orientation core is not in the map. A core has 1 to 7 figures."""
    places = [at for at in grid(3, 3) if at != (1, 0)]
    centres = {at: 0.7 * centre for at, centre in centres_um([*places, (-1, -1)], degrees=3).items()}
    rgb = made_slides.paved(discs(centres.values(), mpp=0.5, diameter_um=440))
    for count, (x, y) in enumerate(map(centres.get, places[:-1]), 1):
        draw_in_epithelium(rgb, [(x - 90 + 30 * step, y) for step in range(count)], 0.5)
    made_slides.write_svs(tmp_path / "tma.svs", rgb)
    (tmp_path / "map.csv").write_text(";1;2;3\nA;P1;P9;P1\nB;P2;P2;P3\nC;p3;P4;(liver)\n")
    (tmp_path / "list.csv").write_text("image,case,tma_map,hospital\ntma.svs,Block 7,map.csv,North\n")
    out = tmp_path / "out"
    command = ["analyze", tmp_path / "list.csv", "-o", out, "--lesion-model", "none", "--workers", 1]
    command += [
        "--tissue-model",
        tiny_tissue_model(tmp_path / "t", parameters=ALL_EPITHELIUM),
        "--mitosis-model",
        tiny_mitosis_model(tmp_path / "m"),
    ]

    run(*command)
    assert [
        (row["core"], row["case"], row["mitoses"] or row["reason"]) for row in rows(out / "summary.csv")
    ] == [
        *(("A-1", "P1", "1"), ("A-2", "P9", "lost_core"), ("A-3", "P1", "2"), ("B-1", "P2", "3")),
        *(("B-2", "P2", "4"), ("B-3", "P3", "5"), ("C-1", "P3", "6"), ("C-2", "P4", "7")),
    ]
    mitoses = {"P1": "3", "P2": "7", "P3": "11", "P4": "7", "P9": ""}
    assert {row["case"]: row["mitoses"] for row in rows(out / "cases.csv")} == mitoses
    assert len(list(out.glob("tma-*-array.jpg"))) == 1
    assert "among those: 7 used (1 core lost)" in run("study", out, "--by", "hospital").stdout

    (tmp_path / "map.csv").write_text("P4,P9,P1\nP2,P2,P3\nP3,P1,(liver)\n")
    run(*command)
    assert {row["case"]: row["mitoses"] for row in rows(out / "cases.csv")} == mitoses | {
        "P1": "9",
        "P4": "1",
    }

    (tmp_path / "map.csv").write_text("P1,P9,P1\nP2,P2,P3\nP3,P4,P5\nP6,P7,P8\n")
    run(*command, status=1)
    assert all(
        "more than one placement" in row["error"] for row in rows(out / "summary.csv") if row["mitoses"]
    )
    kept = mitoses | {"P1": "9", "P4": "1"} | dict.fromkeys(["P5", "P6", "P7", "P8"], "")
    assert {row["case"]: row["mitoses"] for row in rows(out / "cases.csv")} == kept
