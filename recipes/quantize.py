"""Turn a graph's sums into 8-bit ones, which a CPU does about twice as fast.

Scales are fixed and weights keep 7 bits, so that no sum saturates, with VNNI or without. A ResNet becomes
integers throughout, and gives the same values on every x86 processor. A ConvNeXt keeps floats between its
matrix products.
"""

import copy
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mitostroma.datasets import Sample, read_image
from mitostroma.datasets.fields import fields_of
from mitostroma.models.dense import channels_first, mirrored
from mitostroma.models.folder import FLOAT_FOLDER, Model

IMAGES_PER_COHORT = 12
FIELD_UM = 1000  # of a whole slide, one square this wide serves
WEIGHT_STEPS = 64  # on each side of zero
QUANTIZED = ["Conv", "Relu", "Add", "MaxPool", "Resize"]
# How much of the differences between input channels moves into the weights (Xiao et al. 2023).
SMOOTHING = 0.7


class _Batches(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, batches: Iterator[NDArray[np.float32]]) -> None:
        self._batches = batches

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(({"image": batch} for batch in self._batches), None)


def _examples(samples: Sequence[Sample], mpp: float, side_px: int) -> Iterator[NDArray[np.float32]]:
    """Yield a batch of squares from each of a few images of every cohort."""
    cohorts: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        cohorts[sample.cohort].append(sample)
    for cohort in cohorts.values():
        for sample in cohort[:: max(len(cohort) // IMAGES_PER_COHORT, 1)]:
            for field in fields_of(sample, FIELD_UM, 1, np.random.default_rng(0)):
                rgb = mirrored(read_image(field, mpp), multiple_px=side_px)
                rows = rgb.reshape(-1, side_px, rgb.shape[1] // side_px, side_px, 3)
                yield channels_first(rows.swapaxes(1, 2).reshape(-1, side_px, side_px, 3))


def _inputs_of(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], batches: Sequence[NDArray[np.float32]], axis: int
) -> dict[str, NDArray[np.float32]]:
    """Return the least, the mean and the greatest value in each channel of the nodes' first inputs."""
    names, probe = sorted({node.input[0] for node in nodes}), copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    seen = defaultdict(list)
    for batch in batches:
        for name, values in zip(names, session.run(names, {"image": batch}), strict=True):
            others = tuple(np.delete(np.arange(values.ndim), axis))
            seen[name].append([values.min(others), values.mean(others), values.max(others)])
    return {
        name: np.array([np.min(rows, axis=0)[0], np.mean(rows, axis=0)[1], np.max(rows, axis=0)[2]])
        for name, rows in seen.items()
    }


def _offset_rounding(model: onnx.ModelProto, batches: Sequence[NDArray[np.float32]]) -> None:
    """Take from each bias what rounding the weights adds on average (Nagel et al. 2019)."""
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    seen = _inputs_of(model, convolutions, batches, axis=1)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in convolutions:
        weights, bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
        step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-20) / WEIGHT_STEPS
        added = (np.rint(weights / step) * step - weights).sum(axis=(2, 3)) @ seen[node.input[0]][1]
        tensors[node.input[2]].CopyFrom(numpy_helper.from_array(bias - added, node.input[2]))


def _widen_stem(graph: onnx.GraphProto) -> None:
    """Give ResNet's first convolution the same sums over 12 channels at half the size.

    ONNX Runtime's quick 8-bit kernel needs a multiple of 4 channels, and this layer is the costliest.
    """
    at, stem = next((at, node) for at, node in enumerate(graph.node) if node.op_type == "Conv")
    tensor = next(tensor for tensor in graph.initializer if tensor.name == stem.input[1])
    weights = np.pad(numpy_helper.to_array(tensor), ((0, 0), (0, 0), (1, 0), (1, 0)))
    weights = weights.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
    tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    folding = helper.make_node("SpaceToDepth", stem.input[:1], ["folded_image"], blocksize=2)
    stem.CopyFrom(helper.make_node("Conv", ["folded_image", *stem.input[1:]], stem.output, pads=[2, 2, 1, 1]))
    graph.node.insert(at, folding)


def _quantize_products(model: onnx.ModelProto, batches: Sequence[NDArray[np.float32]]) -> None:
    """Give each input channel a scale of its own, since a few of a ConvNeXt's dwarf the rest."""
    graph = model.graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in tensors]
    seen = _inputs_of(model, products, batches, axis=-1)
    for node in products:
        (low, mean, high), name = seen[node.input[0]], node.output[0]
        weights = numpy_helper.to_array(tensors[node.input[1]])
        heaviest = np.abs(weights).max(axis=1).clip(1e-6)
        spans = (high - low).clip(1e-3) ** SMOOTHING / heaviest ** (1 - SMOOTHING)
        least, most = min((low / spans).min(), 0), (high / spans).max()
        steps = (spans * (most - least) / 255).astype(np.float32)
        scaled = weights * steps[:, None]
        weight_steps = np.abs(scaled).max(axis=0).clip(1e-20) / WEIGHT_STEPS
        rounded = np.rint(scaled / weight_steps)
        [adding] = [each for each in graph.node if name in each.input]
        [bias] = [tensors[each] for each in adding.input if each in tensors]
        added = (mean / steps) @ (rounded * weight_steps - scaled)
        bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) - added, bias.name))
        constants = {
            "per_step": 1 / steps,
            "one": np.array(1, np.float32),
            "zero": np.array(round(255 * least / (least - most)), np.uint8),
            "weights": rounded.astype(np.int8),
            "weight_steps": weight_steps,
        }
        per_step, one, zero, integers, by_output = (f"{name}.{key}" for key in constants)
        graph.initializer.remove(tensors[node.input[1]])
        graph.initializer.extend(
            numpy_helper.from_array(value, f"{name}.{key}") for key, value in constants.items()
        )
        at, steps_name, bytes_name = list(graph.node).index(node), f"{name}.steps", f"{name}.bytes"
        graph.node.insert(at, helper.make_node("Mul", [node.input[0], per_step], [steps_name]))
        graph.node.insert(at + 1, helper.make_node("QuantizeLinear", [steps_name, one, zero], [bytes_name]))
        inputs = [bytes_name, integers, one, by_output, zero]
        node.CopyFrom(helper.make_node("MatMulIntegerToFloat", inputs, [name], domain="com.microsoft"))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def quantize(model: Model, name: str, samples: Sequence[Sample], side_px: int) -> None:
    """Set the scales on squares of `samples`. The float graph moves to where `train --init` looks for it."""
    path, batches = model.folder / f"{name}.onnx", list(_examples(samples, model.card.mpp, side_px))
    original = path.parent / FLOAT_FOLDER / path.name
    if not original.exists():
        original.parent.mkdir(exist_ok=True)
        path.rename(original)
    with tempfile.TemporaryDirectory() as scratch:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))  # batch norms into convolutions
        onnxruntime.InferenceSession(original, options, ["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    folded.graph.ClearField("value_info")
    del folded.opset_import[1:]  # ONNX Runtime lists every domain that it knows
    if any(node.op_type == "LayerNormalization" for node in folded.graph.node):
        _quantize_products(folded, batches)
        return onnx.save(folded, path)
    _offset_rounding(folded, batches)
    _widen_stem(folded.graph)
    quantize_static(
        folded,
        path,
        _Batches(iter(batches)),
        op_types_to_quantize=QUANTIZED,
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
    )
