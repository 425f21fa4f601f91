"""How the cascade centres its candidates and weighs verdicts, with networks that answer as they are told."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logit

from mitostroma.models.cascade import CascadeDetector, CascadeParameters, on_chromatin

RED, GREEN = 0, 1  # the channels that hold the verifier's logit and the referee's
ZERO, STEPS = 128, 10  # a channel's value at a logit of 0, and its steps per unit


def judged(logits, **changes):
    """Return the cascade's logits for (verifier's, referee's) pairs, and how many crops each network saw."""
    seen = {"verifier": 0, "referee": 0}

    def graph(name, _device):
        def network(batch):
            seen[name] += len(batch)
            return (batch[:, RED if name == "verifier" else GREEN, 0, 0] - ZERO) / STEPS

        return network

    card = {"crop_px": 48, "screen_floor": 0.25, "second_look": 0.25, "sure": 0.9, "views": 1} | changes
    model = SimpleNamespace(parameters=lambda _: CascadeParameters(**card), graph=graph)
    crops = np.zeros((len(logits), 48, 48, 3), np.uint8)
    crops[..., [RED, GREEN]] = (ZERO + STEPS * np.array(logits))[:, None, None]
    return logit(CascadeDetector(model, "cpu").score(crops)), seen


def test_only_a_close_call_takes_further_views():
    logits, seen = judged([(-3, 5), (1, -2), (4, -5)], verifier_views=4)
    assert seen == {"verifier": 3 + 3, "referee": 1}
    assert logits == pytest.approx([-3, -0.5, 4], abs=1e-4)


def test_the_referee_stops_once_the_call_is_clear():
    logits, seen = judged([(1, 5), (1, 1.6)], views=3)
    assert seen["referee"] == 1 + 3
    assert logits == pytest.approx([3, 1.45], abs=1e-4)


def test_an_earlier_card_gives_the_verifier_one_view():
    assert judged([(1, 0)])[1] == {"verifier": 1, "referee": 1}


def test_a_poor_first_view_gets_the_verifiers_others_but_not_the_referee():
    assert judged([(-1.5, 5)], verifier_views=4)[1] == {"verifier": 4, "referee": 0}


@pytest.mark.parametrize("seed", range(5))
def test_a_candidate_lands_on_its_chromatin_from_any_side(seed):
    random = np.random.default_rng(seed)
    centre_px = random.uniform(30, 70, 2)
    is_dark = np.hypot(*(np.indices((100, 100))[::-1] + 0.5 - centre_px[:, None, None])) < 6
    rgb = np.where(is_dark[..., None], (50, 20, 70), (220, 140, 200)).astype(np.uint8)
    proposed_px = centre_px + random.uniform(-4, 4, (20, 2))
    assert np.abs(on_chromatin(rgb, proposed_px, 7) - centre_px).max() < 1
    assert np.array_equal(on_chromatin(rgb, proposed_px, 0), proposed_px)


def test_centring_keeps_within_the_image():
    rgb = np.full((41, 41, 3), 255, np.uint8)
    rgb[20:24, 20:24] = 0  # its mirror image lies far beyond the corner
    assert on_chromatin(rgb, np.array([[44.0, 44.0]]), 8).max() <= 41
    assert on_chromatin(rgb, np.zeros((0, 2)), 7).shape == (0, 2)
