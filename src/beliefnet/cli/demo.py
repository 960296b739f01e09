"""`beliefnet demo`: the three models on the 8 x 8 digits that scikit-learn ships."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.stats import bernoulli
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from beliefnet import DBN, RBM, HelmholtzMachine
from beliefnet.backends.ahead import compiling_ahead
from beliefnet.backends.primitives import Array
from beliefnet.io.storage import replacing

N_SHOWN, SIDE, ZOOM, MARGIN, LABEL_WIDTH = 16, 8, 6, 8, 250
INK_THRESHOLD = 8  # of the grey levels 0 to 16


@compiling_ahead()
def run(picture: Path) -> None:
    digits = (load_digits().data >= INK_THRESHOLD).astype(np.uint8)
    train, test = train_test_split(digits, test_size=0.2, random_state=0)
    print(f"Training on {len(train):,} black-and-white digits, and scoring {len(test):,} others.")
    print("The first run also compiles the kernels, which takes some seconds.\n")
    print(f"{'model':28}{'log-likelihood':>16}{'training':>11}   (nats for a digit; higher is better)")

    rates = (train.sum(axis=0) + 1) / (len(train) + 2)
    print(f"{'Independent pixels':28}{bernoulli.logpmf(test, rates).sum(axis=1).mean():9.2f}", flush=True)
    strips = {"Real digits": test[:N_SHOWN]}
    strips["Independent pixels"] = np.random.default_rng(0).random((N_SHOWN, len(rates))) < rates

    models = {
        "RBM 100": RBM(100, n_iter=200, gibbs_steps=5, random_state=0),
        "DBN 100-100": DBN((100, 100), n_iter=200, gibbs_steps=5, random_state=0),
        "Helmholtz machine 100-30": HelmholtzMachine((100, 30), n_iter=200, random_state=0),
    }
    for name, model in models.items():
        began = time.perf_counter()
        model.fit(train)
        seconds, result = time.perf_counter() - began, model.evaluate(test)
        print(f"{name:28}{result.log_likelihood:9.2f} ± {result.standard_error:.2f}{seconds:9.1f} s", flush=True)
        strips[name] = model.sample(N_SHOWN)

    with replacing(picture) as file:
        draw_strips(strips).save(file, "PNG")
    print(f"\nSamples of each model are in {picture}.")


def draw_strips(strips: Mapping[str, Array]) -> Image.Image:
    """A labelled row of digits for each entry."""
    pitch = SIDE * ZOOM + MARGIN
    image = Image.new("L", (LABEL_WIDTH + N_SHOWN * pitch, len(strips) * (pitch + MARGIN) + MARGIN), color=235)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(size=18)
    for row, (name, digits) in enumerate(strips.items()):
        top = row * (pitch + MARGIN) + 3 * MARGIN // 2
        pen.text((2 * MARGIN, top + SIDE * ZOOM // 2), name, fill=0, font=font, anchor="lm")
        for column, digit in enumerate(digits):
            pixels = np.kron(255 - 255 * digit.reshape(SIDE, SIDE), np.ones((ZOOM, ZOOM))).astype(np.uint8)
            image.paste(Image.fromarray(pixels), (LABEL_WIDTH + column * pitch, top))
    return image
