"""Compiles every specialisation of a GPU kernel that the estimators launch, for a card that need not be there.

python tests/compile_kernels.py 86

The estimators run as on that card, but each launch only compiles its kernel, and its results are constants.
It fails for any warning of the compiler, and for a kernel that takes more than its share of shared memory.
"""

import sys
import warnings
from collections import Counter
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import public_methods as public
import pytest
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

import beliefnet
from beliefnet import DBN, RBM, BayesNet, DBNClassifier, HelmholtzMachine
from beliefnet.backends.cuda import backend, tiling

SHARED_MEMORY = {86: 101_376, 90: 232_448}  # the most that one program can have, in bytes
SHARE = 0.85  # another release of Triton may need somewhat more


def harmless(*shape, empty=torch.empty, **options):
    """Bits that are off, and numbers that will do for fields and for probabilities."""
    array = empty(*shape, **options)
    return array if array.is_meta else array.fill_(0.5 if array.dtype == torch.float32 else 0)


class AbsentCard:
    """In the place of Triton's driver."""

    def __init__(self, capability, patch):
        self.capability, self.kernels, run = capability, {}, JITFunction.run

        def compile_only(function, *arguments, warmup, **options):
            with warnings.catch_warnings(action="error"):
                kernel = run(function, *arguments, warmup=True, **options)
            self.kernels[kernel.hash] = kernel.name, kernel.metadata.shared

        driver.set_active(self)
        patch.setattr(JITFunction, "run", compile_only)
        patch.setattr(backend, "_find", lambda name: torch.device("cpu"))
        patch.setattr(tiling, "card_of", lambda _: tiling.Card(divmod(capability, 10), SHARED_MEMORY[capability]))
        patch.setattr(torch, "empty", harmless)
        patch.setattr(torch.Tensor, "new_empty", torch.Tensor.new_zeros)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def too_large(self):
        return [(name, size) for name, size in self.kernels.values() if size > SHARE * SHARED_MEMORY[self.capability]]


def call_every_method():
    for estimator, table, lateral in product(public.ESTIMATORS, ["bits", "mixed"], [False, True]):
        X = public.make_table(table, public.WIDE)
        X = X.apply(public.two_valued) if estimator is BayesNet else X
        model = public.make_model(estimator, "large", X)
        if "lateral" in model.get_params():
            model.set_params(lateral=lateral)
        elif lateral:
            continue
        public.trained(model, X, "cuda")
        fitted = public.trained(model, X, "cpu")[0]
        with TemporaryDirectory() as folder:
            fitted.save(f"{folder}/model")
            moved = beliefnet.load(f"{folder}/model", device="cuda")
        for name in public.public_methods(estimator) - public.OTHERS:
            public.CALLS[name](moved, X[:6])


def work_at_full_size():
    """Larger jobs take other tiles, and other settings other kernels."""
    rng, quick = np.random.default_rng(0), {"n_iter": 1, "device": "cuda"}
    for rows, batch_size in product([rng.random((600, 300)) < 0.5, rng.normal(size=(600, 300))], [100, 600]):
        quick["batch_size"], visible = batch_size, "bernoulli" if rows.dtype == bool else "gaussian"
        model = RBM(2100, tempering=False, visible=visible, **quick).fit(rows)
        model.gibbs(np.tile(rows, (4, 1)), 1), model.free_energy(np.tile(rows, (4, 1)))
        DBN((300, 300), tempering=False, visible=visible, **quick).fit(rows)
        model = HelmholtzMachine((300, 200), n_particles=25, pretrain=False, visible=visible, **quick).fit(rows)
        model.evaluate(rows[:100], n_particles=1000)
        DBNClassifier((2100, 50), pretrain=False, early_stopping=False, **quick).fit(rows, np.arange(600) % 3)
    masks = [rng.random((300, 9)) < 0.5]
    RBM(9, optimizer="sgd", momentum=0.9, squared_l1_penalty=0.1, tempering=False, masks=masks, **quick).fit(rows)


def main(capability, jobs=(call_every_method, work_at_full_size)):
    with (
        pytest.MonkeyPatch.context() as patch,
        warnings.catch_warnings(action="ignore"),
    ):  # constants upset the estimators
        card = AbsentCard(capability, patch)
        public.make_little_effort(patch)
        for job in jobs:
            job()
    counts = Counter(name for name, _ in card.kernels.values())
    name, size = max(card.kernels.values(), key=lambda kernel: kernel[1])
    print(f"sm_{capability}: {counts.total()} kernels, {dict(counts)}. The largest is {name}, with {size:,} bytes.")
    if too_large := card.too_large():
        sys.exit(f"These take over {SHARE:.0%} of {SHARED_MEMORY[capability]:,} bytes of shared memory: {too_large}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
