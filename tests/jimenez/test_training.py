"""Both recipes through the real command, on dots in generated tissue: plumbing, not accuracy."""

import json
import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import shapely
from made_slides import tissue, write_image, write_svs
from model_contract import check_contract, runner_of
from rich.progress import Progress
from scipy.spatial import KDTree
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model
from torch import nn

from mitostroma import color_statistics, load_model
from mitostroma.datasets import read_image, read_manifests
from mitostroma.errors import InputError, ModelError
from mitostroma.geometry import PixelBox
from mitostroma.models.interfaces import Window
from mitostroma.papers.jimenez.training.fields import Preparation
from mitostroma.papers.jimenez.training.networks import AlexNet, UNet
from mitostroma.papers.jimenez.training.patches import balanced, false_candidates, false_mitoses, mitoses
from mitostroma.papers.jimenez.training.unet import Mosaics, true_maps
from mitostroma.training.job import train
from mitostroma.training.run import Deadline, Run
from mitostroma.training.store import ImageStore

MPP = 0.5
DOTS_UM = np.array([(x, y) for x in (30.0, 80.0, 130.0) for y in (35.0, 85.0, 135.0)])
SETTINGS = {
    "alexnet": "width = 0.1\nepochs = 12\nbatch = 24",
    "unet": "blue_ratio = false\nwidth = 4\nsteps = 100\nbatch = 2\nreadings = 2\nlearning_rate = 0.02",
}


def write_set(folder, splits=("train", "train", "val")):
    rows = ["image,case,cohort,split,mpp,points,label"]
    for seed, split in enumerate(splits):
        write_image(folder / f"{seed}.png", draw_figures(tissue(320, 320, seed=seed), DOTS_UM, MPP))
        marks = ["x,y,label", *(f"{x},{y},mitosis" for x, y in DOTS_UM / MPP), "110,120,lookalike"]
        (folder / f"{seed}.csv").write_text("\n".join(marks))
        rows.append(f"{seed}.png,case-{seed},fields,{split},{MPP},{seed}.csv,")
    write_image(folder / "patch.png", tissue(64, 64))
    rows.append(f"patch.png,other,patches,train,{MPP},,mitosis")
    (folder / "set.csv").write_text("\n".join(rows))
    return folder / "set.csv"


@pytest.fixture(scope="module", params=SETTINGS)
def model(request, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "small.toml").write_text(SETTINGS[request.param])
    options = "--data", write_set(folder), "--settings", folder / "small.toml"
    done = run("train", request.param, *options, "-o", folder / "model")
    assert "without points are left out" in done.stderr
    return load_model(folder / "model")


def test_the_model_keeps_the_contract_and_records_its_training(model):
    check_contract(model.folder)
    assert [(data.cohort, data.cases) for data in model.card.training_data] == [
        ("fields", ["case-0", "case-1"])
    ]
    fields = [read_image(sample) for sample in read_manifests([model.folder.parent / "set.csv"])[:2]]
    np.testing.assert_allclose(
        model.card.parameters["color_target"]["mean"], color_statistics(fields).mean, atol=0.5
    )
    assert "val_loss" in (model.folder / "curves.csv").read_text()
    assert any("machine-derived" in limit for limit in model.card.limits) == (model.card.method == "unet")


def test_a_paler_slide_is_analyzed_across_tiles_without_torch(model, run, tmp_path):
    # Two of the dots lie on the seam between tiles.
    dots_um = np.concatenate([DOTS_UM, DOTS_UM + (176, 0), [(256, 60), (256, 110)]])  # noqa: RUF005
    pale = 242 - 0.8 * (242 - draw_figures(tissue(720, 340, seed=1), dots_um, MPP).astype(float))
    slide = write_svs(tmp_path / "slide.svs", pale.astype(np.uint8), mpp=MPP)
    (tmp_path / "torch.py").write_text("raise ImportError('the plain install has no torch')")
    plain = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    # A mitosis counts in tumor cells only, so this model calls everything epithelium.
    mapper = tiny_tissue_model(tmp_path / "tissue", parameters={"activation": "softmax", "mean": [0, 255, 0]})
    options = "--mitosis-model", model.folder, "--tissue-model", mapper, "--lesion-model", "none"
    run("analyze", slide, "-o", tmp_path / "out", *options, env=plain)
    features = json.loads(next((tmp_path / "out").glob("*/mitoses.geojson")).read_text())["features"]
    shapes = [
        shapely.geometry.shape(feature["geometry"])
        for feature in features
        if feature["properties"]["classification"]["name"] == "Mitosis"
    ]
    distances_um, nearest = KDTree(dots_um).query([np.multiply(s.centroid.coords[0], MPP) for s in shapes])
    assert sorted(nearest) == list(range(len(dots_um))) and distances_um.max() < 2.5
    if model.card.method == "unet":
        areas_um2 = [shape.area * MPP**2 for shape in shapes]
        assert np.median(areas_um2) == pytest.approx(np.pi * 4**2, rel=0.35) and len(set(areas_um2)) > 1


def test_colors_are_corrected_by_the_slides_state_and_not_by_the_tile(model):
    detector, mpp = runner_of(model), model.card.mpp
    field = draw_figures(tissue(*[round(160 / mpp)] * 2, mpp=mpp), DOTS_UM, mpp)
    shaded = field.copy()
    shaded[round(110 / mpp) :] //= 3  # beyond what the networks see from the first row of dots

    def first_row_score(tile, slide):
        window = Window(tile, PixelBox(0, 0, tile.shape[1], round(50 / mpp)))
        return detector.detect(window, detector.prepare([slide.reshape(-1, 3)])).scores.sum()

    plain = pytest.approx(first_row_score(field, field), abs=1e-3)
    assert first_row_score(shaded, field) == plain
    assert first_row_score(field, field // 3) != plain


@pytest.mark.parametrize("model", ["unet"], indirect=True)
def test_a_figure_cut_by_the_edge_is_dropped_unless_the_card_is_of_the_first_release(model):
    field = draw_figures(tissue(160, 160), [(0.5, 40), (40, 40)], MPP)

    def columns_um(parameters):
        detector = runner_of(replace(model, card=model.card.model_copy(update={"parameters": parameters})))
        found = detector.detect(
            Window(field, PixelBox(0, 0, 160, 160)), detector.prepare([field.reshape(-1, 3)])
        )
        return sorted(found.points_px[found.scores > found.scores.max() / 3, 0] * MPP)

    assert columns_um(model.card.parameters) == pytest.approx([40], abs=2)
    released = {name: model.card.parameters[name] for name in ("color_target", "blue_ratio")}
    assert columns_um(released) == pytest.approx([1, 40], abs=2)


def test_a_graph_of_another_kind_is_refused_by_name(model, tmp_path):
    folder = tiny_mitosis_model(tmp_path / "other")
    shutil.copy(model.folder / "card.json", folder)
    detector, field = runner_of(load_model(folder)), draw_figures(tissue(96, 96), [(20, 20)], MPP)
    with pytest.raises(ModelError, match=r"model\.onnx"):
        detector.detect(Window(field, PixelBox(0, 0, 96, 96)), detector.prepare([field.reshape(-1, 3)]))


@pytest.mark.parametrize("method", SETTINGS)
def test_a_set_without_val_is_refused_before_training(method, tmp_path):
    with pytest.raises(InputError, match="split val"):
        train(method, [write_set(tmp_path, ["train"])], tmp_path / "model")


def prepared_field(folder, mpp):
    sample = read_manifests([write_set(folder, ["train"])])[0]
    target = color_statistics(read_image(sample))
    return Preparation(mpp, with_masks=True).field(sample, ImageStore(folder), target)


def test_batches_are_balanced_and_masks_turn_with_their_patches(tmp_path):
    field = prepared_field(tmp_path, 0.25)
    pool = balanced(mitoses([field]), lookalike_share=0.25).rotated()
    assert set(pool.rows["angle_deg"]) == {0, 45, 90, 180}
    batch = pool.draw(128, np.random.default_rng(0))
    assert batch.is_mitosis.sum() == 64
    pixels = batch.cut(71)
    np.testing.assert_array_equal(true_maps(pixels)[:, 0, 35, 35], batch.is_mitosis)
    np.testing.assert_array_equal(pixels[:, 35, 35, 0] < 45, batch.is_mitosis)
    assert true_maps(pixels)[:, 1, 35, 35].any()
    upright, _, quarter, half = pool[:4].cut(71)
    np.testing.assert_array_equal([quarter, half], [np.rot90(upright), np.rot90(upright, 2)])


def test_a_patient_with_nine_times_the_mitoses_weighs_three_times_as_much(tmp_path):
    many = prepared_field(tmp_path, MPP)
    few = replace(many, sample=replace(many.sample, case="other"), mitoses_px=many.mitoses_px[:1])
    rows = mitoses([many, few]).evened_by_case().rows
    np.testing.assert_allclose(np.bincount(rows["field"], rows["weight"]), [0.75, 0.25])


@pytest.mark.parametrize("across", [1, 2, 3, 4])
def test_masks_stay_on_their_figures_in_a_mosaic(across, tmp_path):
    field, random = prepared_field(tmp_path, MPP), np.random.default_rng(across)
    mosaics = Mosaics(mosaic=across, color_jitter=0)
    images = mosaics.cut(mitoses([field]).draw(2 * across**2, random), random)
    assert images.shape == (2, 128, 128, 4)
    marked, dark = true_maps(images)[:, 0], images[..., 0] < 60
    assert 2 * (marked & dark).sum() / (marked.sum() + dark.sum()) > 0.8


def test_every_negative_is_marked_in_the_second_map(tmp_path):
    field, random = prepared_field(tmp_path, MPP), np.random.default_rng(0)
    images = Mosaics(shift_px=0).only_shifted().cut(false_candidates([field]).draw(16, random), random)
    assert true_maps(images)[0, 1].reshape(4, 32, 4, 32).any(axis=(1, 3)).all()


def test_the_papers_centred_patches_are_not_altered(tmp_path):
    patch = mitoses([prepared_field(tmp_path, 0.25)])[:1]
    plain = Mosaics(mosaic=1, shift_px=0).only_shifted()
    np.testing.assert_array_equal(plain.cut(patch, np.random.default_rng(0)), patch.cut(128))


def test_only_unmarked_figures_become_negatives_and_a_resumed_run_keeps_them(tmp_path):
    field = prepared_field(tmp_path, MPP)
    field = replace(field, mitoses_px=field.mitoses_px[1:])
    run = Run("unet", [], tmp_path, 0, None, None, Deadline(), Progress(disable=True))
    run.scratch.mkdir()
    found = false_mitoses(run, "search", [field], [0], lambda rgb: np.float32(rgb[..., 0] < 45))
    np.testing.assert_allclose(found.rows["xy"] * MPP, DOTS_UM[:1], atol=1)
    assert not found.is_mitosis.any()
    np.testing.assert_array_equal(false_mitoses(run, "search", [field], [0], None).rows, found.rows)
    assert not false_mitoses(run, "none", [field], [0], lambda rgb: np.zeros(rgb.shape[:2], np.float32))


def test_the_networks_have_the_published_layers():
    def weighted(network, *kinds):
        return [layer for layer in network.modules() if isinstance(layer, kinds)]

    assert [len(layer.weight) for layer in weighted(AlexNet(1), nn.Conv2d, nn.Linear)] == [
        *(96, 256, 384, 384, 256),
        *(4096, 4096, 1),
    ]
    for channels in (3, 4):
        layers = weighted(UNet(2, channels=channels, batch_norm=False), nn.Conv2d, nn.ConvTranspose2d)
        assert (len(layers), layers[0].in_channels, layers[-1].out_channels) == (23, channels, 2)
