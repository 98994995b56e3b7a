"""DeepLIFT for dense layers as the paper states it, one neuron at a time."""

import numpy as np

RULES = ["rescale", "reveal_cancel"]
ACTIVATIONS = {
    "relu": lambda x: max(x, 0.0),
    "tanh": np.tanh,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "identity": lambda x: x,
}


def by_hand(layers, activation, row, reference, rule):
    """Contributions as (inputs, outputs). ``layers`` are (weights, bias); the last has no activation."""
    f, shares = ACTIVATIONS[activation], np.diag(row - reference)  # each input's share of each unit's change
    for weights, bias in layers[:-1]:
        multipliers = np.zeros_like(weights)
        for unit, start in enumerate(reference @ weights + bias):
            terms = weights[:, unit] * (row - reference)
            up, down = terms[terms > 0].sum(), terms[terms < 0].sum()
            plus = minus = slope(f, start, up + down)
            if rule == "reveal_cancel":
                plus = (slope(f, start, up) + slope(f, start + down, up)) / 2
                minus = (slope(f, start, down) + slope(f, start + up, down)) / 2
            multipliers[:, unit] = weights[:, unit] * np.select(
                [terms > 0, terms < 0], [plus, minus], (plus + minus) / 2
            )
        shares = shares @ multipliers
        row, reference = (np.array([f(z) for z in x @ weights + bias]) for x in (row, reference))
    return shares @ layers[-1][0]


def slope(f, start, step):
    return (f(start + step) - f(start)) / step if step else (f(start + 1e-6) - f(start - 1e-6)) / 2e-6
