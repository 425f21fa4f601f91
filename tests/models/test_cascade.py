"""How the cascade weighs its networks' verdicts, with networks that answer as a crop tells them to."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logit

from mitostroma.models.cascade import CascadeDetector, CascadeParameters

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
