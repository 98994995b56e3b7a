import pickle

import numpy as np
import pytest

from tests import zoo
from tests.data import case
from whybox.model import Predictor
from whybox.table import Table


@pytest.mark.parametrize("name", zoo.CASES)
def test_predictor_gives_the_models_own_numbers(name):
    c = case(name)
    table = Table.of(c.X)
    response = Predictor(c.model, table)
    raw = pickle.loads(pickle.dumps(response.view("raw")))
    np.testing.assert_allclose(response(table), c.response(c.X), atol=1e-6)
    np.testing.assert_allclose(raw(table), c.raw(c.X), atol=1e-6)
    margins = response.view("raw", response.all_outputs)(table)
    np.testing.assert_allclose(
        response.link(margins)[:, response.selected], c.response(c.X), rtol=1e-5, atol=1e-6
    )
