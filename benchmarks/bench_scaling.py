"""Every method at a usual size and at ten times the rows. Time and memory should grow at most tenfold."""

import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whybox as wb
from benchmarks.harness import table, timed


def applicants(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("x")
    margin = X @ np.geomspace(1, 0.1, 12) + X["x0"] * X["x1"] * X["x2"]
    X["job"], X["home"] = rng.choice(list("abcd"), rows), rng.choice(list("uvw"), rows)
    X.loc[rng.random(rows) < 0.1, "x3"] = np.nan
    return X, (margin + (X["job"] == "a") + rng.logistic(size=rows) > 1).to_numpy(int)


def fitted(estimator, X, y):
    text = (OneHotEncoder(sparse_output=False), ["job", "home"])
    return make_pipeline(make_column_transformer(text, remainder=SimpleImputer()), estimator).fit(X, y)


def jobs(X, y, folder):
    """The name, the usual rows, and a call that takes rows and outcomes."""
    train = X[:5000], y[:5000]
    trees = fitted(HistGradientBoostingClassifier(max_depth=5, random_state=0), *train)
    linear, net = fitted(LogisticRegression(), *train), fitted(MLPClassifier(32, max_iter=30), *train)
    typical = {"background": X[-50:]}
    why = wb.shap_values(trees, X, **typical)

    def through_a_file(X, y):
        if not (path := folder / f"{len(X)}.csv").exists():
            X.to_csv(path, index=False)
        return wb.read_table(path)

    def saved(X, y):
        why[: len(X)].save(folder / "why")
        return wb.load(folder / "why")

    yield "`shap_values`, trees", 20_000, lambda X, y: wb.shap_values(trees, X, **typical)
    yield "`shap_values`, linear", 20_000, lambda X, y: wb.shap_values(linear, X, **typical)
    yield "`shap_values`, network", 4, lambda X, y: wb.shap_values(net, X, **typical)
    yield "`shap_interactions`", 2000, lambda X, y: wb.shap_interactions(trees, X, **typical)
    yield "`qii`, unary", 200, lambda X, y: wb.qii(net, X, kind="unary", **typical)
    yield "`qii_importance`", 5000, lambda X, y: wb.qii_importance(net, X)
    yield "`shapley_regression`", 2000, lambda X, y: wb.shapley_regression(X.fillna(0), y)
    yield "`shapley_r2`", 20_000, lambda X, y: wb.shapley_r2(X.fillna(0), y)
    yield "`deeplift`", 1000, lambda X, y: wb.deeplift(net, X, **typical)
    yield "`lime`", 20, lambda X, y: wb.lime(net, X, **typical)
    yield "`reason_codes`", 20_000, lambda X, y: wb.reason_codes(why[: len(X)], adverse="high")
    yield "`partial_dependence`, trees", 5000, lambda X, y: wb.partial_dependence(trees, X)
    yield "`partial_dependence`, network", 500, lambda X, y: wb.partial_dependence(net, X)
    yield "`ice`", 2000, lambda X, y: wb.ice(trees, X)
    yield "`ale`", 10_000, lambda X, y: wb.ale(trees, X)
    yield "`h_statistic`", 5000, lambda X, y: wb.h_statistic(trees, X)
    yield "`permutation_importance`", 2000, lambda X, y: wb.permutation_importance(net, X, y)
    yield "`sobol`", 20_000, lambda X, y: wb.sobol(net, X)
    yield "`morris`", 20_000, lambda X, y: wb.morris(net, X)
    yield "`one_at_a_time`", 20_000, lambda X, y: wb.one_at_a_time(net, X)
    yield "`surrogate_tree`", 20_000, lambda X, y: wb.surrogate_tree(trees, X)
    yield "`screening_rules`", 20_000, lambda X, y: wb.screening_rules(trees, X, y)
    yield "`read_table`", 20_000, through_a_file
    yield "`save` and `load`", 20_000, saved


def measure(call, X, y):
    seconds = timed(lambda: call(X, y), 2, 2)[0]
    tracemalloc.start()
    call(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def lines(folder):
    X, y = applicants(200_000)
    for name, rows, call in jobs(X, y, folder):
        for size in (rows, 10 * rows) if "read_table" in name else (rows,):
            call(X[:size], y[:size])  # compiles, or writes the file
        (small, low), (large, high) = (measure(call, X[:size], y[:size]) for size in (rows, 10 * rows))
        yield [name, f"{rows:,}", small, f"{large / small:.1f}×", f"{low:.0f}", f"{high / low:.1f}×"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        header = ["Method", "Rows", "Seconds", "Time at 10× the rows", "Peak MB of arrays", "Memory at 10×"]
        table("Growth with the rows, on a pipeline of 14 columns", header, lines(Path(folder)))
