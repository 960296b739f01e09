"""Back ends: a handful of primitives each, and no knowledge of any algorithm."""

import re
from importlib.util import find_spec
from typing import Any

from beliefnet.backends.interface import Backend, Primitives
from beliefnet.backends.primitives import Factors, Noise
from beliefnet.backends.randomness import seeded_noise

__all__ = ["Backend", "Factors", "Noise", "backend_for", "seeded_noise"]


def backend_for(device: str) -> Primitives[Any, Any]:
    """Tuned kernels for "cpu", "cuda" or "cuda:1"; "reference" and "interpreter" are there to check them."""
    if device == "cpu":
        from beliefnet.backends.cpu.backend import CpuBackend

        return CpuBackend()
    if device == "reference":
        from beliefnet.backends.reference import ReferenceBackend

        return ReferenceBackend()
    if not re.fullmatch(r"cuda(:\d+)?|interpreter", str(device)):
        raise ValueError(f'device={device!r} is not supported. Use "cpu", "cuda", or "cuda:1" for a second GPU.')
    if missing := [name for name in ("torch", "triton") if find_spec(name) is None]:
        raise ValueError(
            f"device={device!r} needs {' and '.join(missing)}. "
            'Install beliefnet with its "torch" extra, or use device="cpu".'
        )
    from beliefnet.backends.cuda.backend import CudaBackend

    return CudaBackend(str(device))


def backend_for_integers() -> Primitives[Any, Any]:
    """Give a back end that takes NumPy's arrays, and whose exact fields of integers below 2 ** 24 have no error."""
    return backend_for("cpu")
