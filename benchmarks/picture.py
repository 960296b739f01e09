"""The README's picture, from the model that `benchmarks/reproduce DATA mnist_dbn --keep FOLDER` leaves.

python benchmarks/picture.py DATA/binarized_mnist.npz MODEL docs/samples.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import beliefnet

if __name__ == "__main__":
    data, model, picture = sys.argv[1:]
    figure = Figure((9, 1.75), dpi=120, layout="constrained")
    beliefnet.plots.samples(beliefnet.load(model), np.load(data)["train"], figure.subplots(), n_samples=15)
    figure.savefig(picture, metadata={"Software": None})
