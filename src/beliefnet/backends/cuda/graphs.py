"""Work recorded as a CUDA graph: one launch then replays many kernels, and its independent branches overlap."""

import ctypes
import gc
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from beliefnet.backends.cuda.padding import padded_copy
from beliefnet.backends.primitives import Noise

NON_BLOCKING = 1  # the driver's flag for a stream that never waits for the default one
MOST_RECORDINGS = 8  # for one piece of work; each holds copies of its arguments

# Threads take turns to launch and to record: they share the streams, and Triton loads its kernels without a lock.
turn = threading.RLock()
_streams: dict[tuple[int, ...], torch.cuda.Stream] = {}


class _Thread(threading.local):
    def __init__(self) -> None:
        self.branch: tuple[int, ...] = ()  # while recording: the device, then the place in each fork
        self.last_graphs: dict[int, torch.cuda.CUDAGraph] = {}  # they keep the memory that the next ones share


_thread = _Thread()


def keys_from(noise: Noise, first_counter: int) -> Tensor:
    """Lay out a counter and keys as `draws.load_keys` reads them."""
    return torch.from_numpy(np.concat([[first_counter], noise.keys.view(np.int64)]))


def _private_stream(device: int) -> torch.cuda.Stream:
    """PyTorch deals its streams from a pool of 32, so a recording on one could take in another thread's work."""
    handle = ctypes.c_void_p()
    with torch.cuda.device(device):
        if error := ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), NON_BLOCKING):
            raise RuntimeError(f"The CUDA driver could not create a stream: error {error}.")
    return torch.cuda.ExternalStream(handle.value, device)


@contextmanager
def _on_branch(branch: tuple[int, ...]) -> Iterator[torch.cuda.Stream]:
    """Each branch keeps its stream from one recording to the next, and with it the memory that it freed."""
    if branch not in _streams:
        _streams[branch] = _private_stream(branch[0])
    parent, _thread.branch = _thread.branch, branch
    try:
        _streams[branch].wait_stream(torch.cuda.current_stream(branch[0]))
        with torch.cuda.stream(_streams[branch]):
            yield _streams[branch]
    finally:
        _thread.branch = parent


def together(works: Sequence[Callable[[], Any]]) -> list[Any]:
    if not _thread.branch or len(works) == 1:
        return [work() for work in works]
    results, streams = [], []
    try:
        for place, work in enumerate(works):
            with _on_branch((*_thread.branch, place)) as stream:
                streams.append(stream)
                results.append(work())
    finally:
        for stream in streams:
            torch.cuda.current_stream().wait_stream(stream)
    return results


@contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting an old graph in the middle of a recording would spoil it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Recording:
    def __init__(
        self, work: Callable[..., Any], noise: Noise, arrays: Sequence[Tensor | None], device: torch.device
    ) -> None:
        self.inputs = [x if x is None else padded_copy(x) if x.ndim == 2 else x.clone() for x in arrays]
        self.noise = Noise(noise.keys, on_device=keys_from(noise, 0).to(device))
        self.graph, last = torch.cuda.CUDAGraph(), _thread.last_graphs.get(device.index)
        with turn, _without_collection(), _on_branch((device.index,)):
            self.graph.capture_begin(last and last.pool(), capture_error_mode="thread_local")
            try:
                self.outputs = work(self.noise, *self.inputs)
            finally:
                self.graph.capture_end()
            _thread.last_graphs[device.index] = self.graph

    def replay(self, noise: Noise, arrays: Sequence[Tensor | None]) -> list[Tensor]:
        for fixed, array in zip(self.inputs, arrays, strict=True):
            if fixed is not None:
                fixed.copy_(array)
        self.noise.on_device.copy_(keys_from(noise, noise.counter), non_blocking=True)
        self.graph.replay()
        noise.counter += self.noise.counter
        return [output.clone() for output in self.outputs]


class Replayed:
    """The first call with each shape runs as it is, which compiles the kernels. The second is recorded."""

    def __init__(self, work: Callable[..., Any], device: torch.device) -> None:
        self.work, self.device = work, device
        self.recordings: dict[tuple[object, ...], Recording | None] = {}

    def __reduce__(self) -> Any:
        return Replayed, (self.work, self.device)

    def __call__(self, noise: Noise, *arrays: Tensor | None) -> Any:
        if _thread.branch:
            return self.work(noise, *arrays)
        form = threading.get_ident(), len(noise.keys), *(x if x is None else (x.shape, x.dtype) for x in arrays)
        if form not in self.recordings:
            if len(self.recordings) >= MOST_RECORDINGS:
                self.recordings = {}
            self.recordings[form] = None
            return self.work(noise, *arrays)
        recording = self.recordings.get(form) or Recording(self.work, noise, arrays, self.device)
        self.recordings[form] = recording
        return recording.replay(noise, arrays)
