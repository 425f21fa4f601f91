"""Running one ONNX graph."""

import io
import os
import re
import shutil
import subprocess
from contextlib import redirect_stdout, suppress
from functools import cache
from typing import Any, Literal

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from mitostroma.errors import ModelError, UsageError

Device = Literal["cpu", "cuda"]

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
PROVIDER_OPTIONS = {"cpu": {}, "cuda": {"use_tf32": "0"}}  # TF32 keeps 10 bits, which moves scores
_FATAL = 4  # the log level; every error is raised as well
_NO_MEMORY = re.compile(r"bad.alloc|Failed to allocate memory|out of memory", re.IGNORECASE)

# A tensor names another file only under the key "location", which follows the last byte of its length. With
# that string renamed, ONNX Runtime cannot find the file, and a value of that name is merely called otherwise.
_LOCATION = re.compile(rb"location(?<=[\x00\x08]location)")

# The graph y = Conv(x, x) on one float, which needs the driver, CUDA and cuDNN as any network does.
_PROBE = bytes.fromhex(
    "08083a520a0f0a01780a01781201792204436f6e76120570726f62655a1b0a017812160a14080112100a0208010a0208010a02"
    "08010a020801621b0a017912160a14080112100a0208010a0208010a0208010a02080142040a001011"
)


def choose_device(requested: str) -> Device:
    """Turn auto, cpu or cuda into a device that works."""
    if requested == "cpu":
        return "cpu"
    fault = _cuda_fault()
    if fault and requested == "cuda":
        raise UsageError(f"--device cuda: {fault}, or use --device cpu.")
    return "cpu" if fault else "cuda"


def why_gpu_is_idle() -> str | None:
    """Say what keeps a GPU that is there from being used."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (smi := shutil.which("nvidia-smi")):
        return None
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run([smi, "-L"], capture_output=True, check=True, timeout=10).stdout
        if b"GPU" in listed and (fault := _cuda_fault()):
            return f"This machine has a GPU, but the networks run on the CPU: {fault}."
    return None


def _cuda_fault() -> str | None:
    """onnxruntime-gpu lists CUDA as available on any machine, so only running a graph tells."""
    if PROVIDERS["cuda"] not in onnxruntime.get_available_providers():
        return (
            "this ONNX Runtime has no CUDA provider. Uninstall both onnxruntime and onnxruntime-gpu, then "
            "install onnxruntime-gpu: installing mitostroma again puts the CPU build back over it"
        )
    onnxruntime.set_default_logger_severity(_FATAL)
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()  # the libraries that pip installs lie outside the system's search path
    try:
        Graph("A test graph", _PROBE, "cuda")(np.ones((1, 1, 1, 1), np.float32))
    except (ModelError, MemoryError) as error:
        return (
            f"no GPU can be used ({error.__cause__}). Check that nvidia-smi shows one and that "
            "onnxruntime-gpu[cuda,cudnn] is installed"
        )
    return None


@cache
def _share_one_arena() -> None:
    """Or each graph would keep the most memory that it ever needed."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    sizes = onnxruntime.OrtArenaCfg({"max_dead_bytes_per_chunk": 1 << 16})
    with suppress(RuntimeError):  # the calling program has registered one
        onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", *kinds), sizes)


def shrink_arena() -> None:
    """Free what no graph is using. ONNX Runtime does that only at the end of a run."""
    options = onnxruntime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    Graph("A test graph", _PROBE, "cpu").outputs(np.ones((1, 1, 1, 1), np.float32), options)


class Graph:
    """A graph with one input. It runs on the calling thread: the engine's workers fill the cores."""

    def __init__(self, name: str, serialized: bytes, device: Device) -> None:
        self.name = name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # a plan for each size of tile costs 180 MB and saves no time
        _share_one_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.log_severity_level = _FATAL
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the one that is checked
        serialized, locations = _LOCATION.subn(b"nowhere!", serialized)
        try:
            self._session = onnxruntime.InferenceSession(
                serialized, options, [(PROVIDERS[device], PROVIDER_OPTIONS[device])], enable_fallback=False
            )
            if PROVIDERS[device] not in self._session.get_providers():  # it has taken the CPU all the same
                raise RuntimeError("the CUDA or cuDNN libraries did not load")
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            _raise_if_memory(error)
            if locations:
                raise ModelError(
                    f"{name} keeps weights in another file (ONNX external data), which is never read. "
                    "Save it as one file: onnx.save(onnx.load(path), path)."
                ) from error
            raise ModelError(f"{name} is not a usable ONNX graph ({error}). Export it again.") from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise ModelError(f"{name} takes {len(inputs)} inputs. Export it with exactly one.")
        self._input = inputs[0].name

    def __call__(self, batch: NDArray[Any]) -> NDArray[np.float32]:
        """Return the first output."""
        return self.outputs(batch)[0]

    def outputs(
        self, batch: NDArray[Any], options: onnxruntime.RunOptions | None = None
    ) -> list[NDArray[np.float32]]:
        try:
            return [np.asarray(each) for each in self._session.run(None, {self._input: batch}, options)]
        except Exception as error:
            _raise_if_memory(error)
            raise ModelError(
                f"{self.name} failed on an input of shape {batch.shape} ({error}). "
                "Check card.json against the graph."
            ) from error


def _raise_if_memory(error: Exception) -> None:
    """Memory that runs out is no fault of the model."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        raise MemoryError(str(error)) from error
