import csv
import json
import subprocess
import sys

import numpy as np
import onnx
from documented import code_blocks, commands
from made_slides import tissue, write_svs
from model_contract import check_contract
from tiny_models import draw_figures, tiny_mitosis_model

from mitostroma import load_model, open_slide
from mitostroma.engine import find

PAGE = "own-models.md"


def test_the_worked_examples_run(run, tmp_path):
    script = "import torch; torch.manual_seed(0)\n" + "".join(code_blocks(PAGE, "python"))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    cards = code_blocks(PAGE, "json")
    names = [json.loads(card)["name"] for card in cards]
    assert names == ["my-detector", "my-segmenter"]
    write_svs(tmp_path / "slide.svs", tissue(768, 768, mpp=0.25), mpp=0.25)
    for name, card, command in zip(names, cards, commands(PAGE), strict=True):
        (tmp_path / name / "card.json").write_text(card)
        check_contract(tmp_path / name)
        run(*command, cwd=tmp_path)
        summary = tmp_path / command[command.index("-o") + 1] / "summary.csv"
        (row,) = csv.DictReader(summary.read_text(encoding="utf-8-sig").splitlines())
        assert row["status"] == "ok"
        assert name in row["models"]


def test_a_graph_of_fixed_size_runs_as_the_page_says(tmp_path):
    parameters = {"activation": "sigmoid", "size_multiple_px": 256}
    folder = tiny_mitosis_model(tmp_path / "fixed", tile_px=192, margin_px=32, parameters=parameters)
    graph = onnx.load(folder / "model.onnx")
    for dimension in graph.graph.input[0].type.tensor_type.shape.dim[2:]:
        dimension.dim_value = 256
    onnx.save(graph, folder / "model.onnx")
    figures_um = [(96, 96), (280, 230)]
    with open_slide(
        write_svs(tmp_path / "slide.svs", draw_figures(tissue(600, 500), figures_um, 0.5))
    ) as slide:
        found = find(slide, tissue=None, mitosis=load_model(folder), workers=1).candidates
    np.testing.assert_allclose(sorted(found.points_um[found.scores > 0.9].tolist()), figures_um, atol=2)
