"""An estimator that fits copies of a generative model."""

from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.helmholtz import HelmholtzMachine
from beliefnet.tables.rows import Rows
from beliefnet.training import Callbacks


class Wrapper(Estimator):
    estimator: GenerativeModel | None

    @property
    def device(self) -> str:  # type: ignore[override]
        return getattr(self.estimator, "device", "cpu")

    @property
    def _template(self) -> GenerativeModel:
        return HelmholtzMachine() if self.estimator is None else self.estimator

    def _check_settings(self) -> None:
        if not isinstance(self._template, GenerativeModel):
            raise ValueError(f"estimator must be an RBM, a DBN or a HelmholtzMachine, not {self.estimator!r}.")
        arguments.check_settings(self._template.get_params())

    def _fitted(
        self, model: GenerativeModel, rows: Rows, weights: Array, groups: Array | None, callbacks: Callbacks
    ) -> GenerativeModel:
        """In place. A model without a seed takes one from this estimator, for the fit alone."""
        seed = model.random_state
        model.set_params(random_state=self.random_state_ if seed is None else seed)
        return model.fit(rows, sample_weight=weights, groups=groups, callback=callbacks).set_params(random_state=seed)
