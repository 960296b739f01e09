"""Names for arrays by what they hold. mypy checks their dtypes, and lets `Array` pass for any of them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]  # or a tensor: code above the back ends uses only what NumPy and PyTorch share
Bits: TypeAlias = NDArray[np.uint8]  # zeros and ones; a GPU holds them in its `bits` type
Floats: TypeAlias = NDArray[np.float32]  # weights, fields, means and gradients
Doubles: TypeAlias = NDArray[np.float64]  # sums over many units, such as log-probabilities
States: TypeAlias = NDArray[np.uint8 | np.float32]  # Bits if all the units are bits, and otherwise Floats
Numbers: TypeAlias = NDArray[np.integer | np.floating]  # a table's cells in any type; NaN is a missing value
Mask: TypeAlias = NDArray[np.bool_]
Integers: TypeAlias = NDArray[np.integer]
Indices: TypeAlias = Integers  # places in another array
Keys: TypeAlias = NDArray[np.uint64]  # of random sequences
