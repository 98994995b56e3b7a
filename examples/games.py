"""Three games, and who earned what in each. Writes council.png and flat.png."""

import pandas as pd

import whybox as wb

# Three programmers, and the lines of code that each team of them writes in a day.
lines = {
    ("Ann",): 100,
    ("Bo",): 125,
    ("Cy",): 50,
    ("Ann", "Bo"): 270,
    ("Bo", "Cy"): 350,
    ("Ann", "Cy"): 375,
    ("Ann", "Bo", "Cy"): 500,
}
team = wb.Game.from_table(lines, units="lines of code")
print(team.marginal_contributions(), team.shapley(), sep="\n\n", end="\n\n")


def passes(yes):
    """A resolution of the UN Security Council needs nine votes, with all five permanent members'."""
    return yes[:, :5].all(axis=1) & (yes.sum(axis=1) >= 9)


permanent = ["China", "France", "Russia", "United Kingdom", "United States"]
council = wb.Game(passes, permanent + [f"Elected member {n}" for n in range(1, 11)], units="share of power")
print(council.shapley(), council.banzhaf(), sep="\n\n", end="\n\n")
council.shapley().plot(top=8).figure.savefig("council.png", dpi=90)


def price(flats):
    """An invented model. A prediction is a game too, and the features are its players."""
    per_metre = 5_000 + 200 * flats["floor"] + 1_000 * flats["park"].eq("nearby")
    return flats["area (m²)"] * per_metre - 20_000 * flats["cats"].eq("banned")


flat = pd.DataFrame({"area (m²)": [50], "floor": [2], "park": ["nearby"], "cats": ["banned"]})
others = pd.DataFrame(
    {
        "area (m²)": [40, 50, 60, 75],
        "floor": [0, 3, 1, 1],
        "park": ["far", "far", "nearby", "far"],
        "cats": ["allowed", "banned", "allowed", "allowed"],
    }
)
why = wb.shap_values(wb.Model(price, outputs=["price"], units="€"), flat, background=others)
print(why)
why.plot().figure.savefig("flat.png", dpi=90)
