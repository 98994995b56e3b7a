"""DeepLIFT and LIME on a small convolutional network.

Why is this digit an 8 and not a 3? Needs PyTorch. Writes digits_cnn.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import whybox as wb

digits = load_digits()
images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
train, test, labels, answers = train_test_split(images, torch.tensor(digits.target), random_state=0)

torch.manual_seed(0)
network = nn.Sequential(
    *(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(256, 10)),
)
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
for _ in range(8):
    for batch in torch.randperm(len(train)).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(train[batch]), labels[batch]).backward()
        optimizer.step()
network.eval()
print(f"Accuracy on held-out digits: {(network(test).argmax(1) == answers).float().mean():.1%}")


class Contrast(nn.Module):
    """The difference of two logits, which is the log-odds of one digit against the other."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        logits = self.network(images)
        return logits[:, 8] - logits[:, 3]


model = wb.Model(Contrast(network), outputs=["8 against 3"], units="logits")
eight, blank = test[answers == 8][:1], torch.zeros(1, 8, 8)
rescale = wb.deeplift(model, eight, background=blank)
reveal_cancel = wb.deeplift(model, eight, background=blank, rule="reveal_cancel")
# So small a picture needs no superpixels: each pixel is a segment.
lime = wb.lime_image(
    model, eight[0], segments=np.arange(64).reshape(8, 8), background=0, top=None, budget=3000
)

print(*rescale.notes, sep="\n")
print(f"LIME's fidelity: {lime.fidelity[0, 0]:.2f}")
for name, why in (("RevealCancel", reveal_cancel), ("LIME", lime)):
    correlation = np.corrcoef(why.values.ravel(), rescale.values.ravel())[0, 1]
    print(f"Correlation of {name} with Rescale: {correlation:.2f}")

figure = plt.figure(figsize=(15.5, 5.8), layout="constrained")
panels = {"DeepLIFT, Rescale": rescale, "DeepLIFT, RevealCancel": reveal_cancel, "LIME": lime}
for ax, (name, why) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    why.plot(ax=ax).set_xlabel(name, fontsize=12)
figure.savefig("digits_cnn.png", dpi=75)
