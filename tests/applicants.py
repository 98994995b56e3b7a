"""Made-up applicants with every kind of column, for the tests of rules."""

import numpy as np
import pandas as pd


def applicants(count=3000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 75, count),
            "income": rng.lognormal(10, 0.6, count),
            "home": pd.Categorical(rng.choice(["own", "rent", "family", "hostel", "other"], count)),
            "debt": np.where(rng.random(count) < 0.3, np.nan, rng.random(count)),
            "score": rng.normal(size=count),
        }
    )


def planted(X):
    """A range, a set of categories and a missing value, all at once."""
    return (X["age"].between(25, 44) & X["home"].isin(["rent", "hostel"]) & X["debt"].isna()).to_numpy()


def smooth(X):
    three_way = X["score"] * (X["age"] < 40) * (X["home"] == "rent")
    return (X["score"] - np.log(X["income"]) + 2 * X["debt"].fillna(1.2) + three_way + 20).to_numpy()
