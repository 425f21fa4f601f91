"""The half of tiatoolbox_peer.py that runs in TIAToolbox's environment: JOB.json in, TIMES.json out."""

import json
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import tiatoolbox
import torch
from tiatoolbox.models import architecture
from tiatoolbox.models.engine.nucleus_detector import NucleusDetector
from tiatoolbox.models.engine.semantic_segmentor import SemanticSegmentor

ENGINES = {"KongNet_Det_MIDOG_1": NucleusDetector, "fcn_resnet50_unet-bcss": SemanticSegmentor}


def time_forward_passes(network: torch.nn.Module) -> list[float]:
    """Return a list whose sum will be the CPU seconds spent in the network."""
    marks_s: list[float] = []
    network.register_forward_pre_hook(lambda *_: marks_s.append(-time.process_time()))
    network.register_forward_hook(lambda *_: marks_s.append(time.process_time()))
    return marks_s


def main(job_path: Path, times_path: Path) -> None:
    job = json.loads(job_path.read_text())
    torch.set_num_threads(job["cores"])
    torch.manual_seed(0)
    without_weights = mock.patch.multiple(
        architecture, fetch_pretrained_weights=mock.DEFAULT, load_torch_model=lambda model, weights: model
    )
    times = {}
    for name, engine_class in ENGINES.items():
        with without_weights if job["random_weights"] else nullcontext():
            engine = engine_class(model=name, batch_size=1, device="cpu", verbose=False)
        network_s, start_s = time_forward_passes(engine.model), time.process_time()
        engine.run(
            [Path(job["slide"])],
            patch_mode=False,
            auto_get_mask=False,  # the slide is all tissue
            save_dir=job_path.parent / name,
            output_type="zarr",
            num_workers=0,
        )
        label = f"TIAToolbox {tiatoolbox.__version__}, `{name}`"
        times[label] = time.process_time() - start_s, sum(network_s)
    times_path.write_text(json.dumps({"torch": torch.__version__, "times": times}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
