"""Turn a convolutional graph's sums into 8-bit ones, which a CPU does about twice as fast.

Scales are fixed and weights keep 7 bits, so that no sum saturates: every x86 processor gives the same
values, with VNNI or without, and so does any tiling.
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
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from mitostroma.datasets import Sample, read_image
from mitostroma.models.dense import channels_first, mirrored
from mitostroma.models.folder import Model
from mitostroma.training.export import FLOAT_FOLDER

IMAGES_PER_COHORT = 12
WEIGHT_STEPS = 64  # on each side of zero
QUANTIZED = ["Conv", "Relu", "Add", "MaxPool", "Resize"]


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
            rgb = mirrored(read_image(sample, mpp), multiple_px=side_px)
            rows = rgb.reshape(-1, side_px, rgb.shape[1] // side_px, side_px, 3)
            yield channels_first(rows.swapaxes(1, 2).reshape(-1, side_px, side_px, 3))


def _offset_rounding(model: onnx.ModelProto, batches: Sequence[NDArray[np.float32]]) -> None:
    """Take from each bias what rounding the weights adds on average (Nagel et al. 2019)."""
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    names = sorted({node.input[0] for node in convolutions})
    probe = copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), providers=["CPUExecutionProvider"])
    seen = ([maps.mean(axis=(0, 2, 3)) for maps in session.run(names, {"image": batch})] for batch in batches)
    means = {name: np.mean(rows, axis=0) for name, *rows in zip(names, *seen, strict=True)}
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in convolutions:
        weights, bias = (numpy_helper.to_array(tensors[name]) for name in node.input[1:])
        step = np.abs(weights).max(axis=(1, 2, 3), keepdims=True).clip(1e-20) / WEIGHT_STEPS
        added = (np.rint(weights / step) * step - weights).sum(axis=(2, 3)) @ means[node.input[0]]
        tensors[node.input[2]].CopyFrom(numpy_helper.from_array(bias - added, node.input[2]))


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
    del folded.opset_import[1:]  # ONNX Runtime lists every domain that it knows
    _offset_rounding(folded, batches)
    quantize_static(
        folded,
        path,
        _Batches(iter(batches)),
        op_types_to_quantize=QUANTIZED,
        per_channel=True,
        reduce_range=True,
        activation_type=QuantType.QUInt8,
    )
