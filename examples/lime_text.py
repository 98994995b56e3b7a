"""Which words make a review positive. Writes lime_text.html and lime_text.png."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import whybox as wb

# Made-up reviews of three remarks each. A review is positive if most of its remarks are.
THINGS = ["the plot", "the acting", "the music", "the ending", "the script"]
OPINIONS = [["dull", "thin", "too long", "awful"], ["moving", "clever", "wonderful", "fresh"]]
rng = np.random.default_rng(0)
moods = rng.integers(2, size=(600, 3))
reviews = [
    ", ".join(f"{rng.choice(THINGS)} is {rng.choice(OPINIONS[mood])}" for mood in row) for row in moods
]
labels = np.where(moods.sum(axis=1) >= 2, "positive", "negative")
classifier = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(reviews, labels)

why = wb.lime_text(
    classifier, "The plot is thin, but the acting is wonderful and the music is moving.", top=6
)
print(why)
why.save("lime_text.html")
why.plot().figure.savefig("lime_text.png", dpi=90)

# The default tokenizer takes Chinese a character at a time.
chinese = make_pipeline(TfidfVectorizer(analyzer="char"), LogisticRegression(C=10))
chinese.fit(["服务很好", "价格很好", "服务太差", "价格太差"], ["好评", "好评", "差评", "差评"])
print(wb.lime_text(chinese, "服务很好，价格太差", output="好评"))
