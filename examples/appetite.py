"""Partial dependence misleads on correlated features, and ALE does not. Writes appetite.png.

The people are simulated, so the truth is known: each kilogram adds 20 kcal a day.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import whybox as wb

rng = np.random.default_rng(0)
count = 1000
height = rng.uniform(140, 200, count)
weight = 40 + (height - 140) + rng.normal(0, 6, count)
people = pd.DataFrame({"height (cm)": height, "weight (kg)": weight, "age": rng.integers(15, 70, count)})
appetite = 900 + 20 * weight + 2 * height - 6 * people["age"] + rng.normal(0, 20, count)

# Accurate wherever there are people, but it has never met anyone of 140 cm and 100 kg.
fitted = make_pipeline(StandardScaler(), SVR(C=1000, gamma=0.6, epsilon=20)).fit(people, appetite)
model = wb.Model(fitted, outputs=["appetite"], units="kcal a day")

dependence = wb.partial_dependence(model, people, "weight (kg)")["weight (kg)"]
local = wb.ale(model, people, "weight (kg)")["weight (kg)"]
print(*dependence.notes, sep="\n")

figure, axes = plt.subplots(1, 2, figsize=(10.5, 4), layout="constrained")
for ax, effect, level in zip(axes, (dependence, local), (appetite.mean(), 0), strict=True):
    kilograms = effect.grid[0]
    slope = np.polyfit(kilograms, effect.values[:, 0], 1, w=np.sqrt(effect.counts))[0]
    print(f"{effect.statistic}: {slope:.1f} kcal per kg, where the truth is 20")
    effect.plot(ax=ax)
    ax.plot(kilograms, level + 20 * (kilograms - weight.mean()), ":", color="black", label="the truth")
    ax.set_ylim(level - 1100, level + 900)
    ax.legend(frameon=False)
figure.savefig("appetite.png", dpi=90)
