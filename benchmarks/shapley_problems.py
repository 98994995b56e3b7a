"""Fitted models as games whose true Shapley values are known."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np

from benchmarks.workloads import data

ROWS, BACKGROUND = 4, 8


@dataclass(frozen=True)
class Problem:
    """One game per explained row, each a function from a boolean matrix to worths."""

    name: str
    games: list[Callable[[np.ndarray], np.ndarray]]
    truth: np.ndarray  # (rows, features)

    @property
    def features(self) -> int:
        return self.truth.shape[1]


def masked(predict, row, background, coalitions):
    mixed = np.where(coalitions[:, None], row, background).reshape(-1, len(row))
    return np.asarray(predict(mixed), dtype=float).reshape(len(coalitions), -1).mean(axis=1)


def games_of(predict, X):
    return [partial(masked, predict, row, X[-BACKGROUND:]) for row in X[:ROWS]]


def enumerated(name, games, features):
    """The truth from the definition. The worths are kept, so that estimators only look them up."""
    ids, bits = np.arange(2**features), 1 << np.arange(features)
    members = ids[:, None] & bits > 0
    worths = np.array([np.concatenate([game(part) for part in np.split(members, 16)]) for game in games])
    weights = np.array([1 / (features * comb(features - 1, size)) for size in range(features)])
    truth = []
    for bit in bits:
        others = ids[ids & bit == 0]
        truth.append((worths[:, others | bit] - worths[:, others]) @ weights[np.bitwise_count(others)])
    lookups = [lambda coalitions, table=table: table[coalitions @ bits] for table in worths]
    return Problem(name, lookups, np.transpose(truth))


def trees(name, model, X):
    """The truth from shap's exact algorithm for trees."""
    import shap

    truth = shap.TreeExplainer(model, X[-BACKGROUND:], feature_perturbation="interventional")
    return Problem(name, games_of(model.predict, X), truth.shap_values(X[:ROWS]))


def radial(name, model, X):
    """A radial kernel is a product over features, so its values are integrals of polynomials."""
    factors = np.exp(-model.gamma * (X[np.r_[:ROWS, -BACKGROUND:0], None] - model.X_fit_) ** 2)
    nodes, weights = np.polynomial.legendre.leggauss(X.shape[1] // 2 + 1)
    truth = np.zeros((ROWS, X.shape[1]))
    for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        gain = factors[:ROWS, None] - factors[ROWS:]
        mixed = factors[ROWS:] + node * gain
        truth += weight * (model.dual_coef_ @ (mixed.prod(axis=3, keepdims=True) / mixed * gain)).mean(axis=1)
    return Problem(name, games_of(model.predict, X), truth)


def network(features, layers=(64, 32)):
    from sklearn.neural_network import MLPRegressor

    with warnings.catch_warnings(action="ignore"):  # it need not converge
        return MLPRegressor(hidden_layer_sizes=layers, max_iter=60, random_state=0).fit(*sample(features))


def sample(features, rows=3_000):
    X, y = data(rows, features)
    return X.astype(float), y


def problems() -> Iterator[Problem]:
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.neighbors import KNeighborsRegressor
    from xgboost import XGBClassifier, XGBRegressor

    def ridge(X, y):
        return KernelRidge(alpha=0.05, kernel="rbf", gamma=1 / X.shape[1]).fit(X[20:220], y[20:220])

    def forest(X, y):
        return RandomForestRegressor(20, max_depth=10, max_features=0.3, random_state=0).fit(
            X[20:-20], y[20:-20]
        )

    X, y = sample(14)
    yield enumerated("Random forest", games_of(forest(X, y).predict, X), 14)
    neighbours = KNeighborsRegressor(10).fit(X[20:320], y[20:320])
    yield enumerated("Nearest neighbours", games_of(neighbours.predict, X), 14)
    rng = np.random.default_rng(0)
    votes = [lambda present, w=w: 1.0 * (present @ w > w.sum() / 2) for w in rng.exponential(size=(ROWS, 14))]
    yield enumerated("Weighted vote", votes, 14)
    X, y = sample(15)
    yield enumerated("Kernel ridge", games_of(ridge(X, y).predict, X), 15)
    classifier = XGBClassifier(n_estimators=50, max_depth=4, n_jobs=1).fit(X, y > 0)
    yield enumerated("XGBoost, probability", games_of(lambda Z: classifier.predict_proba(Z)[:, 1], X), 15)
    X, y = sample(16)
    yield enumerated("MLP", games_of(network(16).predict, X), 16)
    yield enumerated("XGBoost", games_of(XGBRegressor(n_estimators=50, n_jobs=1).fit(X, y).predict, X), 16)
    for features in (30, 80):
        X, y = sample(features)
        yield radial("Kernel ridge", ridge(X, y), X)
        yield trees("Random forest", forest(X, y), X)
        yield trees("LightGBM", LGBMRegressor(n_estimators=40, n_jobs=1, verbose=-1).fit(X, y), X)
