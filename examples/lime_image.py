"""Which parts of a colour wheel look warm to a toy model. Needs whybox[image]; writes lime_image.png."""

import numpy as np
from skimage import data

import whybox as wb


def warmth(images):
    """Mean red less mean blue. Any function of a batch of images works the same way."""
    return images.mean(axis=(1, 2)) @ np.array([1, 0, -1])


wheel = data.colorwheel()[::2, ::2]
model = wb.Model(warmth, outputs=["warmth"], units="levels")
why = wb.lime_image(model, wheel, background=0, top=None, budget=500)
print(why)
why.plot(top=20).figure.savefig("lime_image.png", dpi=70)
