"""Back ends: a handful of primitives each, and no knowledge of any algorithm."""

from beliefnet.backends.primitives import Backend


def backend_for(device: str) -> Backend:
    """The tuned kernels for "cpu", or their plain oracle for "reference"."""
    if device == "cpu":
        from beliefnet.backends.cpu.backend import CpuBackend

        return CpuBackend()
    if device == "reference":
        from beliefnet.backends.reference import ReferenceBackend

        return ReferenceBackend()
    raise ValueError(f'device={device!r} is not supported. Use "cpu", or "reference" for the slow, plain back end.')
