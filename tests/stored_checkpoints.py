"""The fits behind the checkpoints in tests/models. Run it under a release to add its own: all, or those named."""

import itertools
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import beliefnet
from beliefnet.training.checkpoint import CheckpointFile

FOLDER, ROW = Path(__file__).parent / "models", np.arange(200)
BITS = pd.DataFrame({"a": ROW % 2, "b": ROW % 2 * (ROW % 7 > 0), "c": ROW % 3 % 2, "d": (ROW % 2 + ROW % 3) // 2})
TABLE = BITS.assign(level=np.float32(ROW * 37 % 101 + 60 * BITS.a), sky=np.array(["blue", "grey", "red"])[ROW % 3])
TABLE = TABLE.assign(level=TABLE.level.mask(ROW % 11 == 0))
CELL = np.arange(150 * 16).reshape(150, 16)
VOTES = ((CELL**2 * 7919 + CELL * 31) % 1009 < 230) ^ (ROW[:150, None] % 5 < 2) & (ROW[:16] % 4 > 0)
FITS = {  # and the round in which each was stopped
    "default": (beliefnet.RBM(4, random_state=0), [VOTES], 980),  # under 0.3 in its final fit, and under 0.2 never
    "DBN": (beliefnet.DBN((6, 4), n_iter=30, fine_tune_iter=30, tempering=False, random_state=0), [TABLE], 80),
    "DBNClassifier": (beliefnet.DBNClassifier((6,), pretrain_iter=5, n_iter=150, random_state=0), [TABLE, BITS.b], 80),
    "BayesNet": (beliefnet.BayesNet({"d": ["b", "c"], "b": ["a"]}, n_iter=150, random_state=0), [BITS], 100),
}

if __name__ == "__main__":
    for name, (model, data, last_round) in FITS.items():
        if sys.argv[1:] and name not in sys.argv:
            continue
        rounds = itertools.count(1)

        def offer(self, snapshot, rounds=rounds, last_round=last_round):
            if next(rounds) == last_round:
                self._note(snapshot())
                raise KeyboardInterrupt

        with patch.object(CheckpointFile, "offer", offer), suppress(KeyboardInterrupt):
            model.fit(*data, checkpoint=FOLDER / f"checkpoint-{beliefnet.__version__}-{name}.safetensors")
