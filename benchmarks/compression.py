"""The size and speed of bits-back coding on a test split, beside general compressors.

python benchmarks/compression.py DATA/binarized_mnist.npz MODEL [PARTICLES ...]
"""

import bz2
import gzip
import lzma
import sys
import time
from pathlib import Path

import numpy as np

import beliefnet

if __name__ == "__main__":
    data, path, *particles = sys.argv[1:]
    rows, model = np.load(data)["test"], beliefnet.load(path)
    for library in gzip, lzma, bz2:
        size = min(len(library.compress(form.tobytes())) for form in (rows, np.packbits(rows)))
        print(f"{library.__name__}: {8 * size / rows.size:.4f} bits a cell")
    bound = model.description_length(rows, n_particles=10).total.mean() / rows.shape[1]
    print(f"description length: {bound:.4f} bits a cell; the model takes {Path(path).stat().st_size:,} bytes")
    for n_particles in map(int, particles or [1]):
        began = time.perf_counter()
        packed = model.compress(rows, n_particles=n_particles)
        middle = time.perf_counter()
        assert np.array_equal(model.decompress(packed), rows)
        speeds = len(rows) / (middle - began), len(rows) / (time.perf_counter() - middle)
        print(
            f"{n_particles} particles: {len(packed):,} bytes, {8 * len(packed) / rows.size:.4f} bits a cell; "
            f"{speeds[0]:,.0f} and {speeds[1]:,.0f} rows a second"
        )
