"""A mean log-likelihood, with what it takes to know how far to trust it."""

from dataclasses import dataclass
from typing import Literal

from beliefnet.wording import plural


@dataclass(frozen=True)
class Evaluation:
    """The mean log-likelihood of some rows. Figures are in nats for a row; None where they do not apply.

    Attributes
    ----------
    log_likelihood : float
        The figure itself.
    kind : "exact", "estimate" or "bound"
        "bound" is an exact sum for rows with fractions, which score below the bits that they stand for.
    method : str
        "enumeration", or the estimators that were used.
    standard_error : float
        The Monte Carlo error of `log_likelihood`: how much it would move under another seed.
    n_rows : int
    row_standard_error : float
        How much it would move for another set of as many rows.
    bound, bound_standard_error : float
        The variational lower bound of a model with directed layers.
    n_particles : int
        Draws from the recognition model for each row.
    effective_sample_size : float
        The mean over rows of how many equally weighted particles theirs are worth. Near 1, the estimate errs low.
    log_partition : float
        log Z of the RBM, or of the one at the top.
    ais, reverse_ais, reverse_ais_standard_error : float
        The log-likelihood by forward annealing, which tends to flatter, and by reverse annealing
        (RAISE), which tends not to. `log_likelihood` is the forward one.
    directions_agree : bool
        If not, annealing ended because its budget of `n_temperatures` was spent.
    n_temperatures : int
    """

    log_likelihood: float
    kind: Literal["exact", "estimate", "bound"]
    method: str
    standard_error: float
    n_rows: int
    row_standard_error: float
    bound: float | None = None
    bound_standard_error: float | None = None
    n_particles: int | None = None
    log_partition: float | None = None
    ais: float | None = None
    reverse_ais: float | None = None
    reverse_ais_standard_error: float | None = None
    directions_agree: bool | None = None
    n_temperatures: int | None = None
    effective_sample_size: float | None = None

    def __str__(self) -> str:
        error = f" ± {self.standard_error:.3f}" if self.kind == "estimate" else ""
        lines = {
            "log-likelihood": f"{self.log_likelihood:.3f}{error} nats a row ({self.kind}, by {self.method})",
            "rows": f"{self.n_rows:,}; another set of as many would differ by about {self.row_standard_error:.3f}",
        }
        if self.bound is not None:
            lines["lower bound"] = f"{self.bound:.3f} ± {self.bound_standard_error:.3f}"
        if self.effective_sample_size is not None:
            lines["particles"] = f"{self.n_particles:,} a row; effective sample size {self.effective_sample_size:.1f}"
        if self.reverse_ais is not None:
            verdict = "agrees" if self.directions_agree else "DISAGREES, and the budget is spent: trust neither closely"
            figure = f"{self.reverse_ais:.3f} ± {self.reverse_ais_standard_error:.3f}"
            lines["reverse AIS"] = f"{figure} over {plural(self.n_temperatures or 0, 'temperature')}; {verdict}"
        return "\n".join(f"{name:16}{text}" for name, text in lines.items())
