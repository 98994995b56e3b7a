"""Gain rewards a column of random numbers, and permutation on new rows does not. Writes gain_bias.png."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import whybox as wb

rng = np.random.default_rng(0)
count = 4000
applicants = pd.DataFrame(
    {
        "past arrears": rng.random(count) < 0.25,
        "owns home": rng.random(count) < 0.5,
        "income": rng.normal(50, 12, count).round(),
        "random number": rng.random(count),
    }
)
risk = 2 * applicants["past arrears"] - applicants["owns home"] - (applicants["income"] - 50) / 20 - 1
defaulted = rng.random(count) < 1 / (1 + np.exp(-risk))
forest = RandomForestClassifier(40, min_samples_leaf=2, random_state=0).fit(
    applicants[:2000], defaulted[:2000]
)

gain = wb.tree_importance(forest)
shuffled = wb.permutation_importance(forest, applicants[2000:], defaulted[2000:])
print(gain, shuffled, sep="\n\n")

margins = {"left": 0.12, "right": 0.96, "bottom": 0.17, "top": 0.75, "wspace": 0.45}
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 3.2), gridspec_kw=margins)
gain.plot(ax=left)
shuffled.plot(ax=right)
figure.savefig("gain_bias.png", dpi=90, bbox_inches="tight")
