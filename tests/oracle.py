"""Compare ``shap_values`` with brute force over the model's own predictions."""

import numpy as np

import whybox as wb
from tests.zoo import exact_shapley
from whybox.model import Predictor
from whybox.table import Table
from whybox.trees.reading import read_trees


def raw_of(model, X):
    """The model's raw scale as a function of native rows. It calls the model, and reads no tree."""
    predictor = Predictor(model, Table.of(X), "raw")
    return lambda rows: predictor(Table.of(rows))


def assert_exact(model, X, background, method="tree", raw=None, **keywords):
    why = wb.shap_values(model, X, background=background, **keywords)
    raw = raw or raw_of(model, background)
    if hasattr(X, "toarray"):
        kind, on_sparse = type(X), raw
        X, background, raw = X.toarray(), background.toarray(), lambda rows: on_sparse(kind(rows))
    assert why.method == method
    np.testing.assert_allclose(why.values, exact_shapley(raw, X, background), atol=1e-5, rtol=0)
    np.testing.assert_allclose(why.prediction, np.reshape(raw(X), (len(X), -1)), atol=1e-5, rtol=0)
    return why


def assert_read(model, X, raw=None):
    """The trees, as they are read, give every row the model's answer."""
    table = Table.of(X)
    reading = read_trees(Predictor(model, table, "raw"), table)
    ours = reading.ensemble.predict(reading.encode(table))
    theirs = np.reshape((raw or raw_of(model, X))(X), ours.shape)
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
    return reading
