import made_slides
import pytest
from outputs import public_files
from tiny_models import draw_figures, draw_in_epithelium, tiny_mitosis_model, tiny_tissue_model

from mitostroma import analyze
from mitostroma.engine import workers


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The tiny models, as keywords of `analyze`."""
    folder = tmp_path_factory.mktemp("models")
    return {
        "tissue_model": tiny_tissue_model(folder / "tissue"),
        "lesion_model": "none",
        "mitosis_model": tiny_mitosis_model(folder / "mitosis"),
    }


@pytest.fixture(scope="session")
def tiny_options(tiny):
    return [part for name, value in tiny.items() for part in (f"--{name.replace('_', '-')}", value)]


@pytest.fixture
def field(tmp_path):
    """A small slide with three mitoses."""
    rgb = draw_in_epithelium(made_slides.tissue(512, 512), [(50, 50), (128, 128), (200, 60)], 0.5)
    (tmp_path / "slides").mkdir()
    return made_slides.write_svs(tmp_path / "slides" / "field.svs", rgb)


@pytest.fixture(scope="session")
def core(tmp_path_factory):
    """A narrow slide, long enough for several blocks of each model, with 20 figures."""
    rgb = made_slides.on_glass(8400, 256, [(x, 128, 120) for x in range(200, 8200, 400)])
    rgb[64:192][rgb[64:192, :, 1] < 200] = (130, 90, 170)  # so that every figure lies in epithelium
    draw_figures(rgb, [(x, 64) for x in range(100, 4100, 200)], 0.5)
    return made_slides.write_svs(tmp_path_factory.mktemp("core") / "core.svs", rgb)


@pytest.fixture(scope="session")
def unbroken(core, tiny, tmp_path_factory):
    """The files that `core` gives when nothing goes wrong."""
    out = tmp_path_factory.mktemp("unbroken")
    assert analyze(core, out, workers=1, **tiny)[0].mitoses == 20
    return public_files(out)


@pytest.fixture
def blocks_run(monkeypatch):
    """The blocks that this process has run."""
    blocks, run_block = [], workers.run_block

    def counting(job, block):
        blocks.append(block)
        return run_block(job, block)

    monkeypatch.setattr(workers, "run_block", counting)
    return blocks
