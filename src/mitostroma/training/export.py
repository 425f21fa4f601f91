"""From torch to ONNX and back. The graph is the only copy of a model's weights."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer
from torch import nn

from mitostroma.errors import ModelError
from mitostroma.files import write_bytes
from mitostroma.models.folder import FLOAT_FOLDER, Model

OPSET = 20  # the first with GELU as one operator
HALVE_FROM = 1024  # values; smaller tensors, such as batch norms' variances, need their range


def export(network: nn.Module, path: Path, shape: tuple[int, ...], *, any_size: bool = False) -> None:
    """Write a graph for float inputs like `shape`, with any batch size and, if asked, any image size."""
    network = copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format).eval()
    axes = (0, 2, 3) if any_size else (0,)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, *shape[1:]),),
            dynamic_shapes=[dict.fromkeys(axes, torch.export.Dim.DYNAMIC)],
            input_names=["image"],
            opset_version=OPSET,
            optimize=False,  # keeps every weight under its name for `restore`; ONNX Runtime fuses them itself
            verbose=False,
        )
    assert program is not None
    weights = network.state_dict().keys()  # folding one would take its name with it
    optimizer.fold_constants(
        program.model,
        should_fold=lambda node: (
            False if any(value and value.name in weights for value in node.inputs) else None
        ),
    )
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    _strip_source_paths(model)
    _halve_weights(model.graph)
    write_bytes(path, model.SerializeToString())


def restore(network: nn.Module, model: Model, graph_name: str) -> None:
    """Load the weights that `export` wrote back into a network of the same design."""
    if (model.folder / FLOAT_FOLDER / f"{graph_name}.onnx").exists():
        graph_name = f"{FLOAT_FOLDER}/{graph_name}"
    path = model.folder / f"{graph_name}.onnx"
    model.graph(graph_name)  # refuses a missing or damaged file by name
    stored = {
        tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).astype(np.float32))
        for tensor in onnx.load(path, load_external_data=False).graph.initializer
    }
    wanted = {name: value for name, value in network.state_dict().items() if value.is_floating_point()}
    if any(name not in stored or stored[name].shape != value.shape for name, value in wanted.items()):
        raise ModelError(
            f"{path} is not a network of this recipe. Give --init a bundled model, or one from this release."
        )
    network.load_state_dict({name: stored[name] for name in wanted}, strict=False)


def _strip_source_paths(model: onnx.ModelProto) -> None:
    """The exporter notes a stack trace on every node, which would tell where the model was trained."""
    graph = model.graph
    nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
    parts: list[Any] = [model, graph, *nodes, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
    graph.ClearField("value_info")


def _halve_weights(graph: onnx.GraphProto) -> None:
    """Store them as float16. ONNX Runtime widens them once, when it opens the graph."""
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= HALVE_FROM and np.abs(values).max() < 6e4:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))
            widened = f"{tensor.name}.widened"
            for node in graph.node:
                node.input[:] = [widened if name == tensor.name else name for name in node.input]
            cast = helper.make_node("Cast", [tensor.name], [widened], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
