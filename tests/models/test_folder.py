"""A model folder runs no code and reads nothing outside itself; a damaged or newer one is refused by name."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_contract import check_contract, runner_of
from onnx import TensorProto, helper, numpy_helper
from tiny_models import tiny_mitosis_model

from mitostroma.errors import ModelError
from mitostroma.models.folder import MAX_CARD_MB, MAX_GRAPH_MB, load_model
from mitostroma.models.graph import Graph


@pytest.fixture
def folder(tmp_path):
    return tiny_mitosis_model(tmp_path / "model")


def assert_refused(folder, file_name, cause):
    with pytest.raises(ModelError, match=f"(?s){re.escape(str(folder / file_name))}.*{cause}"):
        runner_of(load_model(folder))


def test_a_card_of_format_1_keeps_opening(folder):
    shutil.copy(Path(__file__).parent / "format-1" / "card.json", folder)
    card = load_model(folder).card
    assert (card.threshold, card.coarsest_mpp, card.false_positives_per_mm2) == (0.4, 0.6, 1.5)
    assert (card.training_data[0].cases, card.figures[0].high) == (["a", "b"], 0.75)
    check_contract(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_card_saved_on_windows_is_the_same_card(folder, encoding):
    clean = load_model(folder).card
    text = json.dumps(json.loads((folder / "card.json").read_text()), indent=2)
    (folder / "card.json").write_text(text, encoding, newline="\r\n")
    assert load_model(folder).card == clean


def test_the_hash_covers_card_and_graph_but_not_litter(folder):
    hashes = [load_model(folder).sha256]
    (folder / "._model.onnx").write_bytes(b"left by macOS")
    assert load_model(folder).sha256 == hashes[0]
    for name in ("card.json", "model.onnx"):
        (folder / name).write_bytes((folder / name).read_bytes() + b" ")
        hashes.append(load_model(folder).sha256)
    assert len(set(hashes)) == 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"format_version": 4, "added_later": 1}, "newer"),
        ({"format_version": "4"}, "newer"),
        ({"format_version": 0}, "format_version"),
        ({"treshold": 0.3}, "treshold"),
        ({"threshold": None}, "needs a threshold"),
        ({"mpp": float("nan")}, "mpp"),
        ({"tile_px": 10**6}, "tile_px"),
        ({"runner": "json:loads"}, "Use one of"),
        ({"parameters": {"activation": "relu"}}, "activation"),
    ],
)
def test_a_wrong_card_is_refused(tmp_path, fields, cause):
    assert_refused(tiny_mitosis_model(tmp_path, **fields), "card.json", cause)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (b"", "damaged"),
        (b'{"name": "cut', "damaged"),
        (b'{"name": "\xb5m"}', "damaged"),
        (b"[" * 200_000, "damaged"),
        (b'{"mpp": 0.5, "mpp": 0.25}', "'mpp' is given twice"),
        (b"[]", "one JSON object"),
    ],
    ids=range(6),
)
def test_a_damaged_card_is_refused(folder, stored, cause):
    (folder / "card.json").write_bytes(stored)
    assert_refused(folder, "card.json", cause)


@pytest.mark.parametrize("kept_bytes", [0, 1, 150])
def test_a_truncated_graph_is_refused(folder, kept_bytes):
    os.truncate(folder / "model.onnx", kept_bytes)
    assert_refused(folder, "model.onnx", "not a usable ONNX graph")


def test_a_missing_graph_is_refused(folder):
    (folder / "model.onnx").unlink()
    assert_refused(folder, "model.onnx", "missing")


@pytest.mark.parametrize(("name", "limit_mb"), [("card.json", MAX_CARD_MB), ("model.onnx", MAX_GRAPH_MB)])
def test_an_oversized_file_is_refused(folder, name, limit_mb):
    os.truncate(folder / name, limit_mb * 10**6 + 1)
    assert_refused(folder, name, "over the limit")


@pytest.mark.parametrize("name", ["card.json", "model.onnx"])
@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_what_is_not_an_ordinary_file_is_refused(folder, name, make):
    (folder / name).unlink()
    make(folder / name)
    assert_refused(folder, name, "not an ordinary file")


@pytest.mark.parametrize("name", ["card.json", "model.onnx"])
def test_a_link_out_of_the_folder_is_refused(folder, name):
    (folder / name).symlink_to((folder / name).rename(folder.parent / name))
    assert_refused(folder, name, "outside")


def test_the_folder_itself_may_be_a_link(folder):
    (folder.parent / "current").symlink_to(folder)
    assert load_model(folder.parent / "current").sha256 == load_model(folder).sha256


def test_a_graph_name_cannot_leave_the_folder(folder):
    shutil.copy(folder / "model.onnx", folder.parent)
    with pytest.raises(ModelError, match="outside"):
        load_model(folder).graph("../model")


def test_weights_in_the_working_directory_are_not_read(folder, monkeypatch):
    outside = folder.parent / "model.onnx"
    onnx.save(onnx.load(folder / "model.onnx"), outside, save_as_external_data=True, size_threshold=0)
    outside.replace(folder / "model.onnx")
    monkeypatch.chdir(folder.parent)
    assert_refused(folder, "model.onnx", "external data")


def graph_of(nodes, initializers=()):
    values = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy"]
    graph = helper.make_graph(nodes, "graph", *values, initializers)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return Graph("A graph", model.SerializeToString(), "cpu")


@pytest.mark.parametrize("place", ["initializer", "constant", "subgraph"])
def test_no_tensor_is_read_from_a_file_but_one_may_be_called_location(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    tensor = numpy_helper.from_array(np.full(1, 2, np.float32), "location")

    def build():
        add = helper.make_node("Add", ["x", "location"], ["y"])
        if place == "initializer":
            return graph_of([add], [tensor])
        if place == "constant":
            return graph_of([helper.make_node("Constant", [], ["location"], value=tensor), add])
        add.output[0] = "sum"
        output = helper.make_tensor_value_info("sum", TensorProto.FLOAT, None)
        branch = helper.make_graph([add], "branch", [], [output], [tensor])
        either = helper.make_node("If", ["true"], ["y"], then_branch=branch, else_branch=branch)
        return graph_of([either], [numpy_helper.from_array(np.array(True), "true")])

    assert build()(np.ones(1, np.float32)) == 3
    Path("weights").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "weights")
    tensor.ClearField("raw_data")
    with pytest.raises(ModelError, match="external data"):
        build()


def test_memory_that_runs_out_is_not_blamed_on_the_model():
    shape = numpy_helper.from_array(np.array([1 << 24, 1 << 24]), "shape")  # more than can be addressed
    graph = graph_of([helper.make_node("Expand", ["x", "shape"], ["y"])], [shape])
    with pytest.raises(MemoryError):
        graph(np.ones(1, np.float32))


def test_a_graph_with_two_inputs_is_refused(folder):
    model = onnx.load(folder / "model.onnx")
    model.graph.input.append(helper.make_tensor_value_info("second", TensorProto.FLOAT, [1]))
    onnx.save(model, folder / "model.onnx")
    assert_refused(folder, "model.onnx", "2 inputs")
