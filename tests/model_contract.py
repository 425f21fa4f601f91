"""What the engine relies on in every model. Call `check_contract` on a bundled name or a folder."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from made_slides import glass, tissue

from mitostroma.classes import Cell
from mitostroma.geometry import PixelBox
from mitostroma.models.folder import Model, load_model
from mitostroma.models.interfaces import Window
from mitostroma.models.runners import LoadedModel


def runner_of(model):
    return LoadedModel(model, model.card.task.replace("patch", "tissue")).method


def check_contract(source):
    model = source if isinstance(source, Model) else load_model(source)
    card = model.card
    is_detector = card.task == "mitosis"
    check = _check_detections if is_detector else _check_map
    field = tissue(200, 168, mpp=card.mpp)
    field[76:92, 92:108] = (40, 20, 70)  # something for a detector to find
    method = runner_of(model)
    state = method.prepare(iter([field.reshape(-1, 3)]))
    assert json.loads(json.dumps(state, allow_nan=False)) == state, "the state must survive being stored"
    assert method.prepare(iter([field.reshape(-1, 3)])) == state, "the state must depend on the pixels alone"

    def answer(window, method=method):
        return method.detect(window, state) if is_detector else method.segment(window, state)[0]

    windows = list(_windows(field))
    answers = [answer(window) for window in windows]
    for window, found in zip(windows, answers, strict=True):
        check(card, window, found)
        if card.cells:
            _, nuclei = method.segment(window, state)
            assert len(nuclei.points_px) == len(nuclei.scores) == len(nuclei.classes)
            assert set(nuclei.classes) <= set(Cell.rows())
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(answer, windows[::-1]))[::-1]
    for found, again in zip(answers, threaded, strict=True):
        _assert_same(found, again, "threads and the order of windows must change nothing")
    _assert_same(answers[0], answer(windows[0], runner_of(model)), "loading again must change nothing")


def _windows(field):
    """Tiles with and without a margin, slivers at an image's edge, and featureless ones."""
    field.flags.writeable = False  # neighbouring windows share their pixels
    yield Window(field, PixelBox(32, 32, 128, 96))
    for rgb in (field[:97, :131], field[:5], field[:, :3], field[:1, :1], glass(64, 64), 0 * glass(64, 64)):
        yield Window(rgb, PixelBox(0, 0, rgb.shape[1], rgb.shape[0]))


def _check_map(card, window, probabilities):
    assert probabilities.dtype == np.float32
    assert probabilities.ndim == 3 and probabilities.size, window.rgb.shape
    assert probabilities.shape[2] == len(card.classes)
    assert probabilities.min() >= -1e-4
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, atol=1e-3)


def _check_detections(card, window, found):
    assert found.points_px.shape == (len(found.scores), 2)
    assert np.isfinite(found.points_px).all()
    assert ((found.scores > 0) & (found.scores <= 1)).all()
    assert (found.points_px >= 0).all() and (found.points_px <= window.rgb.shape[1::-1]).all()
    if found.outlines_px is not None:
        assert len(found.outlines_px) == len(found.scores)
        for outline in found.outlines_px:
            assert outline.ndim == 2 and outline.shape[1] == 2 and len(outline) >= 3
            assert np.isfinite(outline).all()


def _assert_same(first, second, message):
    first, second = (found if isinstance(found, np.ndarray) else vars(found) for found in (first, second))
    np.testing.assert_equal(first, second, message)
