import csv
import json
import subprocess
import sys

from documented import code_blocks, commands
from made_slides import tissue, write_svs
from model_contract import check_contract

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
