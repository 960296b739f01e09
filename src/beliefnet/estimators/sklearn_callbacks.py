"""scikit-learn's callbacks, from its release 1.9 on. Each record of `history_` is a task of the fit."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from beliefnet.training import Record

if TYPE_CHECKING or find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:

    class CallbackSupportMixin:
        pass

    def with_callbacks(method: Any) -> Any:
        return method


OnRecord = Callable[[Record], object]


class SklearnCallbacks(CallbackSupportMixin):
    def _as_if_fitted(self, record: Record) -> dict[str, Any] | None:
        """The attributes with which it could be used as it stands at that record, if it could."""
        return None

    @with_callbacks
    def _with_sklearn_callbacks(
        self, train: Callable[[OnRecord | None], None], callback: OnRecord | None, X: Any, y: Any
    ) -> None:
        """Call `train` with a callback that serves both the user's function and any that `set_callbacks` was given."""
        if not getattr(self, "_skl_callbacks", None):
            return train(callback)
        fit = self._init_callback_context(max_subtasks=None).call_on_fit_task_begin(estimator=self, X=X, y=y)

        def on_record(record: Record) -> bool:
            task = fit.subcontext(record["stage"]).call_on_fit_task_begin(estimator=self, X=X, y=y)
            stops = task.call_on_fit_task_end(
                estimator=self, X=X, y=y, reconstruction_attributes=lambda: self._as_if_fitted(record)
            )
            return bool(callback and callback(record)) or stops

        train(on_record)
        fit.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})
        return None
