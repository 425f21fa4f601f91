"""Running one ONNX graph."""

from typing import Any, Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from mitostroma.errors import ModelError, UsageError
from mitostroma.models.external_data import has_external_data

Device = Literal["cpu", "cuda"]

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


def choose_device(requested: str) -> Device:
    """Turn auto, cpu or cuda into a device that is there."""
    has_cuda = PROVIDERS["cuda"] in onnxruntime.get_available_providers()
    if requested == "cuda" and not has_cuda:
        raise UsageError(
            "--device cuda: this ONNX Runtime has no CUDA provider. "
            "Replace the package onnxruntime with onnxruntime-gpu, or use --device cpu."
        )
    return "cuda" if has_cuda and requested != "cpu" else "cpu"


class Graph:
    """A graph with one input. It runs on the calling thread: the engine's workers fill the cores."""

    def __init__(self, name: str, serialized: bytes, device: Device) -> None:
        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the one that is checked
        try:
            if has_external_data(serialized):
                raise ModelError(
                    f"{name} keeps weights in another file (ONNX external data), which is never read. "
                    "Save it as one file: onnx.save(onnx.load(path), path)."
                )
            self._session = onnxruntime.InferenceSession(serialized, options, [PROVIDERS[device]])
        except ModelError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise ModelError(f"{name} is not a usable ONNX graph ({error}). Export it again.") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise ModelError(f"{name} takes {len(inputs)} inputs. Export it with exactly one.")
        self._input = inputs[0].name

    def __call__(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        """Return the first output."""
        try:
            return np.asarray(self._session.run(None, {self._input: batch})[0])
        except Exception as error:
            raise ModelError(
                f"{self.name} failed on an input of shape {batch.shape} ({error}). "
                "Check card.json against the graph."
            ) from error
