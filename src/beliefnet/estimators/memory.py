"""A GPU's running out of memory, as an error that names the settings to lower."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


def explains_memory(method: Method) -> Method:
    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return method(self, *arguments, **options)
        except RuntimeError as error:
            if "out of memory" not in str(error):
                raise
            cause = str(error).split(". GPU")[0].splitlines()[0]
        names = "batch_size", "n_particles", "n_components", "hidden_layer_sizes"
        settings = [name for name in names if hasattr(self, name)] if "fit" in method.__name__ else []
        cure = ", ".join(settings) or "n_chains or n_particles, or pass fewer rows at a time"
        # Raised out here, so that no traceback keeps the failed call's tensors alive.
        raise MemoryError(f"The GPU ran out of memory in {method.__name__.lstrip('_')} ({cause}). Lower {cure}.")

    return guarded  # type: ignore[return-value]
