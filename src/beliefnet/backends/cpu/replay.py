"""A scan whose step is recorded once for each shape of its arrays, and then runs without the Python around its kernels.

A replay calls the same kernels and NumPy functions as the plain step, so which of the two runs changes no bit.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from beliefnet.backends.interface import Step, parts_of, scan
from beliefnet.backends.primitives import Noise
from beliefnet.jit.tape import Tape, address
from beliefnet.jit.threads import recording

PLAIN_STEPS = 3  # they load the kernels, fill what is cached, and are timed
STEPS_TO_REPAY = 12  # a recording takes as long as the Python of about half so many steps
LONGEST_STEP = 0.01  # seconds: a longer one has little to gain, and no replay of 50 steps may hold up Ctrl-C
MOST_BYTES, MOST_FORMS = 2**25, 4  # for all the recordings of one step
TIMED_REPLAYS, TOLERANCE = 4, 1.25
BACKOFF = 4  # a recording that was given up is made anew after this many times the plain steps so far

Arrays: TypeAlias = Sequence[Any]  # any of them may be None


class Recording:
    """One step on fixed arrays. Before each step of a replay, its parts are copied there."""

    def __init__(self, step: Step, noise: Noise, state: Arrays, parts: Arrays, most_bytes: int) -> None:
        tape, clock = Tape(most_bytes), np.zeros((1 + sum(x is not None for x in parts), 3), np.int64)
        own = Noise(noise.keys.copy(), on_device=clock[0])
        with tape.recorded():
            olds, given = ([x if x is None else tape.empty(x.shape, x.dtype) for x in xs] for xs in (state, parts))
            news = step(own, *olds, *given)
            pairs: Arrays = [(old, new) for old, new in zip(olds, news, strict=True) if new is not old]
            if {old.lease for old, _ in pairs} & {new.lease for _, new in pairs}:
                raise NotImplementedError("One array of the state would overwrite another.")
            for old, new in pairs:
                tape.copy(old, new)
        clock[:, 1:] = [(own.counter, 0), *((x.array.nbytes, address(x.array)) for x in given if x is not None)]
        self.keys, self.state = own.keys, [x if x is None else x.array for x in olds]
        self.player, self.n_bytes, self.strides = tape.finish(clock), tape.n_bytes, clock[:, 1].tolist()

    def replay(self, noise: Noise, n_steps: int, state: Arrays, arrays: Arrays) -> tuple[int, Arrays]:
        """How many of the steps it could take, and the state after those."""
        self.keys[...] = noise.keys
        for fixed, array in zip(self.state, state, strict=True):
            if fixed is not None:
                fixed[...] = array
        for row, place in enumerate([noise.counter, *[address(x) for x in arrays if x is not None]]):
            self.player.clock[row, 0] = place - self.strides[row]
        n_taken = self.player.play(n_steps)
        noise.counter += n_taken * self.strides[0]
        return n_taken, [x if x is None else x.copy() for x in self.state]


@dataclass
class Form:
    """What is known of a step on arrays of certain shapes."""

    recording: Recording | None = None
    n_plain: int = 0
    n_replays: int = 0
    patience: float = PLAIN_STEPS  # it is recorded after so many plain steps
    plain_seconds: float = math.inf  # the least that a step took
    replay_seconds: float = math.inf


class Replayed:
    """The `scan` of one step. Threads may share it."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.forms: dict[tuple[object, ...], Form] = {}

    def __reduce__(self) -> Any:
        return Replayed, (self.step,)

    def __call__(self, noise: Noise, n_steps: int, state: Arrays, *arrays: Any) -> Arrays:
        if recording.tape:
            return scan(self.step, noise, n_steps, state, *arrays)
        while n_steps:
            key = (
                len(noise.keys),
                *[x if x is None else (x.shape, x.strides, x.dtype) for x in state],
                *[x if x is None else (len(x) / n_steps, x.shape[1:], x.strides, x.dtype) for x in arrays],
            )
            form = self.forms.pop(key, None) or Form()  # it is this thread's alone until it is put back
            n_taken, state = self._advance(form, noise, n_steps, state, arrays)
            self.forms[key] = form
            for oldest in list(self.forms)[:-MOST_FORMS]:
                self.forms.pop(oldest, None)
            if n_taken == n_steps:
                break
            arrays, n_steps = tuple(parts_of(arrays, n_taken, n_steps, n_steps)), n_steps - n_taken
        return state

    def _advance(self, form: Form, noise: Noise, n_steps: int, state: Arrays, arrays: Arrays) -> tuple[int, Arrays]:
        """Take some of the steps, and give their number."""
        is_worth_it = form.n_plain + n_steps > STEPS_TO_REPAY and form.plain_seconds < LONGEST_STEP
        if form.n_plain >= form.patience and is_worth_it:
            form.recording, form.patience = self._record(noise, n_steps, state, arrays), math.inf
        began = time.perf_counter()
        if not form.recording:
            n_taken = n_steps if form.patience == math.inf else 1
            state = scan(self.step, noise, n_taken, state, *parts_of(arrays, 0, n_taken, n_steps))
            form.n_plain += n_taken
            form.plain_seconds = min(form.plain_seconds, (time.perf_counter() - began) / n_taken)
            return n_taken, state
        n_taken, state = form.recording.replay(noise, n_steps, state, arrays)
        if n_taken:
            form.n_replays += 1
            form.replay_seconds = min(form.replay_seconds, (time.perf_counter() - began) / n_taken)
        # A plain step can leave out work by looking at the data, and may be the faster for it.
        is_slower = form.n_replays >= TIMED_REPLAYS and form.replay_seconds > TOLERANCE * form.plain_seconds
        if n_taken < n_steps or is_slower:
            form.recording, form.patience, form.n_replays = None, BACKOFF * form.n_plain, 0
        return n_taken, state

    def _record(self, noise: Noise, n_steps: int, state: Arrays, arrays: Arrays) -> Recording | None:
        if not all(x is None or x.flags.c_contiguous for x in (*state, *arrays)):
            return None  # parts are copied as bytes, and NumPy's sums depend on the layout
        n_held = sum(held.n_bytes for form in list(self.forms.values()) if (held := form.recording))
        try:
            return Recording(self.step, noise, state, parts_of(arrays, 0, 1, n_steps), MOST_BYTES - n_held)
        except Exception:  # if the fault is the step's own, the plain step raises it again
            return None
