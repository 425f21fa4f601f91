"""Hand-built ONNX models that answer exactly and at once. They test plumbing, never accuracy.

The segmenter calls dark colors epithelium and light ones stroma. The detector finds near-black dots.
"""

import json

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

EPITHELIUM_BELOW_GREEN = 125
FIGURE_BELOW_RED = 75
CELL_COLORS = {"epithelial": (90, 20, 40), "lymphocyte": (40, 80, 40), "stromal": (40, 20, 90)}


def _save(folder, card, weight, bias, pool):
    nodes = [
        helper.make_node("AveragePool", ["image"], ["mean"], **pool),
        helper.make_node("Conv", ["mean", "weight", "bias"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        card["name"],
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["count", 3, "rows", "columns"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(np.array(weight, np.float32)[:, :, None, None], "weight"),
            numpy_helper.from_array(np.array(bias, np.float32), "bias"),
        ],
    )
    folder.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    (folder / "card.json").write_text(json.dumps(card))
    return folder


def tiny_tissue_model(folder, **card):
    """Write a segmenter to `folder` and return that. Keywords replace fields of its card."""
    defaults = {
        "name": "tiny-tissue",
        "task": "tissue",
        "runner": "network",
        "parameters": {"activation": "softmax"},
        "mpp": 1.0,
        "max_mpp": 2.5,
        "tile_px": 256,
        "margin_px": 32,
        "classes": ["epithelium", "stroma"],
    }
    pool = {"kernel_shape": [12, 12], "strides": [4, 4], "pads": [4] * 4}
    return _save(folder, defaults | card, [[0, -0.1, 0], [0, 0, 0]], [EPITHELIUM_BELOW_GREEN / 10, 0], pool)


def tiny_cell_model(folder, cells_max_mpp=1.0):
    """Write the segmenter with a second output, which finds dots of CELL_COLORS about 7 µm wide."""
    cells = {"classes": list(CELL_COLORS), "threshold": 0.5, "max_mpp": cells_max_mpp}
    model = onnx.load(tiny_tissue_model(folder, stain="any", cells=cells) / "model.onnx")
    weight = np.vstack([np.full(3, -0.03), 0.1 * np.eye(3)]).astype(np.float32)[:, :, None, None]
    bell = np.outer(*[[1, 3, 5, 5, 3, 1]] * 2).astype(np.float32) / 324
    model.graph.initializer.extend(
        numpy_helper.from_array(values, name)
        for name, values in (("bells", weight * bell), ("start", np.float32([9, 0, 0, 0])))
    )
    model.graph.node.append(
        helper.make_node("Conv", ["image", "bells", "start"], ["cells"], strides=[2, 2], pads=[2] * 4)
    )
    model.graph.output.append(helper.make_tensor_value_info("cells", TensorProto.FLOAT, None))
    onnx.save(model, folder / "model.onnx")
    return folder


def tiny_mitosis_model(folder, **card):
    """Write a detector of dots about 8 µm wide to `folder` and return that."""
    defaults = {
        "name": "tiny-mitosis",
        "task": "mitosis",
        "runner": "heatmap",
        "parameters": {"activation": "sigmoid"},
        "mpp": 0.5,
        "tile_px": 256,
        "margin_px": 32,
        "threshold": 0.5,
        "false_positives_per_mm2": 0,
    }
    pool = {"kernel_shape": [12, 12], "strides": [4, 4], "pads": [4] * 4}
    return _save(folder, defaults | card, [[-0.1, 0, 0]], [FIGURE_BELOW_RED / 10], pool)


def draw_figures(rgb, points_um, mpp):
    """Paint a dot that the tiny detector finds at each point, and return the image."""
    for point_um in points_um:
        centre = np.rint((np.array(point_um) / mpp - 0.5) * 16).astype(int)
        cv2.circle(rgb, centre.tolist(), round(4 / mpp * 16), (25, 10, 70), -1, cv2.LINE_AA, shift=4)
    return rgb


def draw_in_epithelium(rgb, points_um, mpp):
    """Paint each dot on a small nest, since only there does it count."""
    for x, y in np.rint(np.array(points_um).reshape(-1, 2) / mpp).astype(int):
        half = round(12 / mpp)
        rgb[y - half : y + half, x - half : x + half] = 130, 90, 170
    return draw_figures(rgb, points_um, mpp)
