"""What happens where onnxruntime-gpu is installed. Its behavior is imitated, since CI has no GPU."""

import os

import onnxruntime
import pytest
from made_slides import tissue, write_svs
from tiny_models import tiny_tissue_model

from mitostroma import load_results
from mitostroma.errors import UsageError
from mitostroma.models.graph import PROVIDERS, choose_device


def install_gpu_build(monkeypatch, fault):
    class Session(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers, **keywords):
            assert providers == [(PROVIDERS["cuda"], {"use_tf32": "0"})]
            if fault == "no device":
                raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
            super().__init__(graph, options, [PROVIDERS["cpu"]], **keywords)

        def get_providers(self):
            return [PROVIDERS["cpu"]] if fault == "no CUDA" else [PROVIDERS["cuda"], PROVIDERS["cpu"]]

        def run(self, *arguments):
            if fault == "no cuDNN":
                raise RuntimeError("cuDNN is unavailable")
            return super().run(*arguments)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: list(PROVIDERS.values()))
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("no device", "no CUDA-capable"), ("no CUDA", "did not load"), ("no cuDNN", "cuDNN is")],
)
def test_without_a_usable_gpu_cuda_is_an_error_and_auto_is_the_cpu(monkeypatch, fault, cause):
    install_gpu_build(monkeypatch, fault)
    assert choose_device("auto") == "cpu"
    with pytest.raises(UsageError, match=f"no GPU can be used.*{cause}.*--device cpu"):
        choose_device("cuda")


def test_auto_finds_a_gpu_that_works(monkeypatch):
    install_gpu_build(monkeypatch, None)
    assert [choose_device(requested) for requested in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]


@pytest.mark.skipif(PROVIDERS["cuda"] in onnxruntime.get_available_providers(), reason="CUDA is there")
@pytest.mark.parametrize(("listed", "said"), [("GPU 0: imitated", "has a GPU, but"), ("", "Device: cpu")])
def test_the_device_is_printed_and_recorded_and_an_idle_gpu_is_named(run, tmp_path, listed, said):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listed}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    slide, model = write_svs(tmp_path / "a.svs", tissue(256, 256)), tiny_tissue_model(tmp_path / "model")
    options = ["--only", "tissue", "--tissue-model", model, "--lesion-model", "none"]
    env = os.environ | {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "0"}
    assert said in run("analyze", slide, "-o", tmp_path / "out", *options, env=env).stderr
    assert load_results(tmp_path / "out")[0].device == "cpu"


def test_onnx_runtime_keeps_no_identifier_or_events_for_its_telemetry(run, tmp_path):
    (home := tmp_path / "home").mkdir()
    slide, model = write_svs(tmp_path / "a.svs", tissue(256, 256)), tiny_tissue_model(tmp_path / "model")
    fresh = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    options = ["--only", "tissue", "--tissue-model", model]
    run("analyze", slide, "-o", tmp_path / "out", *options, env=fresh | {"HOME": str(home)})
    assert not list(home.iterdir())
