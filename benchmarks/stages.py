"""Where an analysis spends its CPU time, and what its networks have to compute."""

import math
import pkgutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import onnx

from mitostroma import analyze
from mitostroma.models.folder import FLOAT_FOLDER

# A stage's time leaves out that of the stages within it.
STAGES = {
    "mitostroma.engine.finder.survey": "Finding the tissue",
    "mitostroma.slides.slide.Slide.read_marked": "Reading and resampling pixels",
    "mitostroma.engine.block.find_blur": "Checking the focus",
    "mitostroma.engine.workers.run_block": "Preparing the networks' inputs and reading their outputs",
    "mitostroma.engine.finder.search": "Planning, storing and merging blocks",
    "mitostroma.engine.finder.Finder.search": "Finding where each model is needed",
    "mitostroma.engine.finder.Finder.findings": "Lesion regions, and merging candidates",
    "mitostroma.analysis.slide.publish": "Measuring and reporting",
}
REST = "Loading the models, and the rest"
GRAPH_CALL = "mitostroma.models.graph.Graph.outputs"


@dataclass
class Profile:
    cpu_s: Counter[str] = field(default_factory=Counter)  # by stage, or by a graph's path
    shapes: dict[str, list[tuple[int, ...]]] = field(default_factory=dict)  # of each graph's inputs

    def gflop(self, graph: str) -> float:
        """Count the convolutions and matrix products at the largest input, and scale to all inputs."""
        largest = max(self.shapes[graph], key=math.prod)
        inputs = sum(map(math.prod, self.shapes[graph])) / math.prod(largest)
        return _flop(Path(graph), largest) * inputs / 1e9


def profile_analysis(slide: Path, out: Path, **options: Any) -> Profile:
    profile, lock, thread = Profile(), threading.Lock(), threading.local()

    def timed(target: str, stage_of: Callable[..., str]) -> Any:
        function = pkgutil.resolve_name(target)

        def call(*arguments: Any, **keywords: Any) -> Any:
            outer_s, thread.inner_s, start_s = getattr(thread, "inner_s", 0), 0, time.thread_time()
            try:
                return function(*arguments, **keywords)
            finally:
                spent_s = time.thread_time() - start_s
                with lock:
                    profile.cpu_s[stage_of(*arguments)] += spent_s - thread.inner_s
                thread.inner_s = outer_s + spent_s

        return mock.patch(target, call)

    def graph_stage(graph: Any, batch: Any, *_: object) -> str:
        if not graph.name.endswith(".onnx"):
            return REST
        profile.shapes.setdefault(graph.name, []).append(batch.shape)
        return str(graph.name)

    with ExitStack() as patches:
        for target, stage in STAGES.items():
            patches.enter_context(timed(target, lambda *_, stage=stage: stage))
        patches.enter_context(timed(GRAPH_CALL, graph_stage))
        start_s = time.process_time()
        [result] = analyze(slide, out, **options)
    if result.error:
        sys.exit(result.error)
    profile.cpu_s[REST] += time.process_time() - start_s - profile.cpu_s.total()
    return profile


def _flop(path: Path, input_shape: tuple[int, ...]) -> int:
    original = path.parent / FLOAT_FOLDER / path.name  # ONNX infers no shapes through an 8-bit product
    model = onnx.load(original if original.exists() else path)
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, input_shape, strict=True):
        dimension.dim_value = size
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer} | {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.value_info, *graph.output)
    }
    summed = {"Conv": slice(1, None), "MatMul": slice(-2, -1)}  # the weights' axes that an output sums over
    return sum(
        2 * math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][summed[node.op_type]])
        for node in graph.node
        if node.op_type in summed
    )
