"""Sensitivity of a loan's expected profit to five uncertain inputs. Writes sensitivity.png."""

import matplotlib.pyplot as plt

import whybox as wb


def profit(X):
    """A year's interest, less funding, expected losses and a fixed cost."""
    margin = X["interest rate"] - X["funding cost"] - X["default rate"] * (1 - X["recovery"])
    return X["amount"] * margin - 150


model = wb.Model(profit, outputs=["profit"], units="EUR a year")
bounds = {
    "amount": (2_000, 20_000),
    "interest rate": (0.07, 0.13),
    "funding cost": (0.02, 0.04),
    "default rate": (0.01, 0.12),
    "recovery": (0.2, 0.6),
}

swings = wb.one_at_a_time(model, bounds=bounds)
effects = wb.morris(model, bounds=bounds)
indices = wb.sobol(model, bounds=bounds)
print(swings, effects, indices, sep="\n\n")

figure, axes = plt.subplots(3, 1, figsize=(7.5, 10.5), layout="constrained")
swings.plot(ax=axes[0])
effects.plot("scatter", ax=axes[1])
indices.plot(ax=axes[2])
figure.savefig("sensitivity.png", dpi=80)
