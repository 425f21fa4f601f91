import os

import pytest
from model_contract import check_contract
from tiny_models import tiny_mitosis_model, tiny_tissue_model

from mitostroma.models.folder import bundled_names

OWN_MODEL = os.environ.get("MITOSTROMA_MODEL")


@pytest.mark.parametrize("source", [OWN_MODEL] if OWN_MODEL else bundled_names())
def test_model(source):
    check_contract(source)


@pytest.mark.parametrize("make", [tiny_tissue_model, tiny_mitosis_model])
def test_runners_for_own_graphs(make, tmp_path):
    check_contract(make(tmp_path))


def test_contract_fails_a_map_that_is_not_probabilities(tmp_path):
    with pytest.raises(AssertionError):
        check_contract(tiny_tissue_model(tmp_path, parameters={"activation": "sigmoid"}))
