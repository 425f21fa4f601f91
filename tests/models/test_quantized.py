"""The bundled graphs that run in 8 bits, against the float graphs that they were made from."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from scipy.special import softmax

from mitostroma import load_model
from mitostroma.datasets import read_image, read_manifests
from mitostroma.models.dense import channels_first, mirrored
from mitostroma.models.folder import BUNDLED

ORIGINALS = sorted(BUNDLED.glob("*/float/*.onnx"))


@pytest.mark.parametrize("original", ORIGINALS, ids=lambda path: path.parents[1].name)
def test_no_pair_of_products_saturates_on_a_processor_without_vnni(original):
    graph = onnx.load(original.parents[1] / original.name).graph
    is_resnet = not any(node.op_type == "LayerNormalization" for node in graph.node)
    axes = 4 if is_resnet else 2
    weights = [numpy_helper.to_array(tensor) for tensor in graph.initializer if len(tensor.dims) == axes]
    assert {values.dtype for values in weights} == {np.dtype(np.int8)}
    assert 2 * 255 * max(np.abs(values.astype(int)).max() for values in weights) <= np.iinfo(np.int16).max


def test_the_classes_of_real_tissue_hardly_move(data):
    model = load_model("tissue")
    rows = [row for row in read_manifests([data / "tissue/fields.csv"]) if row.split == "val"]
    batch = channels_first(np.stack([read_image(row, model.card.mpp)[:96, :96] for row in rows]))
    quantized, exact = (model.graph(graph)(batch).argmax(axis=1) for graph in ("model", "float/model"))
    assert (quantized == exact).mean() > 0.98
    assert (quantized == 1).mean() == pytest.approx((exact == 1).mean(), abs=0.005)


def test_the_probabilities_of_real_lesions_hardly_move(data):
    model = load_model("lesion")
    rows = read_manifests([data / "lesion/images.csv"])[::25]
    batch = channels_first(
        np.stack([mirrored(read_image(row, 2.8), multiple_px=128)[:128, :128] for row in rows])
    )
    quantized, exact = (softmax(model.graph(graph)(batch), axis=1) for graph in ("model", "float/model"))
    assert 0 < np.abs(quantized - exact).mean() < 0.01
