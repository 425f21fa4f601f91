"""A program that follows the manual of any release keeps working."""

import pkgutil

import pytest

SHOWN_BY_A_MANUAL = [
    "mitostroma.analysis:Progress",
    "mitostroma.datasets:read_manifests",
    "mitostroma.engine:find",
    "mitostroma.errors:MitostromaError",
    "mitostroma.evaluation:Predictor",
    "mitostroma.evaluation:evaluate",
    "mitostroma.geometry:PixelBox",
    "mitostroma.results:load_results",
]


@pytest.mark.parametrize("name", SHOWN_BY_A_MANUAL)
def test_it_can_still_be_imported_from_there(name):
    assert callable(pkgutil.resolve_name(name))
