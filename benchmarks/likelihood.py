"""Test likelihoods of the three models with default settings, through the command line.

python benchmarks/likelihood.py DATA/binarized_mnist.npz [MODEL ...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

HIDDEN = {"rbm": "500", "dbn": "500,2000", "helmholtz": "200,200"}


def timed(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "beliefnet", *arguments], check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    data, *kinds = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.safetensors")
        for kind in kinds or HIDDEN:
            print(f"{kind} {HIDDEN[kind]}", flush=True)
            choices = "--model", kind, "--hidden", HIDDEN[kind], "--seed", "0"
            training = timed("fit", data, "--array", "train", *choices, "--quiet", "-o", model)
            scoring = timed("score", model, data, "--array", "test")
            print(f"{training:.0f} s to train, {scoring:.0f} s to score\n", flush=True)
