"""The one-step correction of a Lasso, and its standard errors, on standardised columns.

    estimate = b + gain M Z'r,    gain = n / (n - df) (Bellec and Zhang 2022), or else 1

An intercept takes one from n.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.sample import Sample
from spreg.inference.contrasts import DEPENDENT
from spreg.inference.inverse import Inverse
from spreg.inference.sandwich import plain_sandwich, sandwich
from spreg.inference.tiles import combined_columns, tiles
from spreg.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Correction:
    """The estimates of some columns, and what their standard errors are made from.

    Attributes:
        df: The rank of the columns that were fitted to leave `residual`.
        refitted: The residual of least squares on those columns. A Lasso's also holds its
            shrinkage, which would pass for noise on the rows of a rare indicator.
        leverage: Gives each row's leverage in those columns, without the intercept's part.
        widening: A factor for each standard error.
        exact: Whether this is least squares, whose classical statistic is exactly Student's t.
    """

    sample: Sample
    inverse: Inverse
    estimates: Floats
    residual: Floats
    df: int
    refitted: Floats
    leverage: Callable[[], Floats]
    gain: float = 1.0
    widening: Floats | float = 1.0
    exact: bool = False

    @property
    def left(self) -> int:
        """The residual's degrees of freedom."""
        return self.sample.design.n - self.sample.coordinates.fit_intercept - self.df

    @property
    def inflation(self) -> float:
        """The ratio of sigma to the residual's root mean square."""
        return float(np.sqrt(self.gain * self.sample.design.n / self.left))

    @property
    def sigma(self) -> float:
        return self.inflation * float(np.linalg.norm(self.residual))

    def errors(self, sigma: float | None, robust: bool | None) -> tuple[Floats, Floats, str]:
        """The standard errors, their degrees of freedom, and their kind in words."""
        design, count = self.sample.design, len(self.estimates)
        classical = (sigma or self.sigma) * self.widening * self.inverse.spread / np.sqrt(design.n)
        t_df = np.full(count, self.left if self.exact and sigma is None else np.inf, float)
        if sigma is not None or robust is False:
            return classical, t_df, "classical errors"
        pieces = tiles(self.inverse.rows, self.sample)
        if robust:
            lengths = plain_sandwich(pieces, count, self.residual)
            return self.inflation * self.widening * lengths, t_df, "sandwich errors"
        leverage = self.leverage() + self.sample.coordinates.fit_intercept * design.root**2
        pooled = np.linalg.norm(self.residual) / np.sqrt(self.left)
        factor, t_df = sandwich(pieces, count, self.refitted / pooled, leverage, self.left)
        return factor * classical, t_df, "the larger of classical and sandwich errors, t quantiles"


def one_step(
    sample: Sample, fit: Fit, df: int, tested: Ints, inverse: Inverse, adjust_df: bool, widen: bool
) -> Correction:
    """The Lasso `fit`, corrected in the columns `tested`.

    With `widen`, each standard error is brought up to the delta method's. While the support stays
    the same, a selected column's estimate is linear in y: its least squares coefficient, plus the
    correction off the support. Among correlated neighbours that varies more than M G M' says,
    since M is shrunk and least squares is not.
    """
    design, b = sample.design, fit.coef * sample.coordinates.scale
    active = design.dense(fit.support)
    residual = sample.target - b[fit.support] @ active
    rank = design.n - sample.coordinates.fit_intercept
    gain = rank / (rank - df) if adjust_df else 1.0
    estimates = b[tested] + gain * (inverse.rows @ design.scores(residual[None])[0])
    refit = np.linalg.pinv(active.T, rtol=DEPENDENT) if df else active
    widening, selected = np.ones(len(tested)), np.flatnonzero(widen * b[tested])
    for part, images in combined_columns(inverse.rows[selected], design):
        here = selected[part]
        own = refit[np.searchsorted(fit.support, tested[here])]
        slope = np.linalg.norm(own + gain * (images - (images @ active.T) @ refit), axis=1)
        # `sigma` holds a factor √gain beyond the noise's own level.
        usual = np.sqrt(gain) * inverse.spread[here]
        widening[here] = np.maximum(slope, usual) / np.where(usual > 0, usual, 1.0)

    def leverage() -> Floats:
        return np.einsum("ki,ki->i", active, refit)

    refitted = residual - (refit @ residual) @ active
    return Correction(sample, inverse, estimates, residual, df, refitted, leverage, gain, widening)
