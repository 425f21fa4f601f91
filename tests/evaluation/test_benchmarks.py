import runpy
import sys

import numpy as np
from made_slides import tissue, write_image
from robustness import ROBUSTNESS
from tiny_models import tiny_tissue_model


def test_robustness_table_shows_a_model_that_goes_by_brightness(tmp_path, monkeypatch, capsys):
    write_image(tmp_path / "field.png", tissue(256, 256))
    (tmp_path / "one.csv").write_text("image,case,cohort,split,mpp,label\nfield.png,a,made,test,0.4,stroma\n")
    model = tiny_tissue_model(tmp_path / "model")
    monkeypatch.setattr(sys, "argv", ["robustness.py", str(model), "--data", str(tmp_path / "one.csv")])
    runpy.run_path(str(ROBUSTNESS), run_name="__main__")
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    right = {title.partition(":")[0]: float(cell.split()[0]) for title, cell in rows}
    assert len(right) == 11
    assert right["Darker"] < right["As they are"] < right["Paler"]
    np.testing.assert_allclose([right["20x"], right["Stated µm/px × 1.1"]], right["As they are"], atol=0.05)
