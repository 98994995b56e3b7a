"""DeepLIFT against Captum's DeepLiftShap, on networks that both support."""

import importlib.util
import sys
import warnings

import numpy as np

import whybox as wb
from benchmarks.harness import table, timed

if not (importlib.util.find_spec("torch") and importlib.util.find_spec("captum")):
    print("\nThe DeepLIFT benchmark needs torch and captum, and was left out.")
    sys.exit()

import torch
from captum.attr import DeepLiftShap
from torch import nn


def compare(name, layers, rows, references):
    network = nn.Sequential(*layers).eval()
    ours, why = timed(lambda: wb.deeplift(network, rows, background=references))
    theirs, found = timed(lambda: DeepLiftShap(network).attribute(rows, references, target=0), patience=10)
    gap = np.abs(why.values[..., 0] - found.detach().flatten(1).numpy()).max()
    return name, ours, theirs, theirs / ours, float(gap)


warnings.filterwarnings("ignore", module="captum")
torch.manual_seed(0)
dense = [nn.Linear(30, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)]
convolutional = [
    nn.Conv2d(1, 16, 3),
    nn.MaxPool2d(2),
    nn.Conv2d(16, 32, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(3872, 1),
]
cases = [
    ("Dense, 1,000 rows × 100 references", dense, torch.randn(1000, 30), torch.randn(100, 30)),
    ("CNN, 20 images × 50 references", convolutional, torch.randn(20, 1, 28, 28), torch.randn(50, 1, 28, 28)),
]
table(
    "DeepLIFT, Rescale",
    ["Network", "whybox (s)", "Captum (s)", "Ratio", "Largest difference"],
    (compare(*case) for case in cases),
)
