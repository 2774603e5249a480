"""The one-step correction of a Lasso, and its standard errors, on standardised columns."""

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.data.sample import Sample
from spreg.inference.inverse import Inverse, combined_columns
from spreg.results.fit import Fit


class Correction:
    """b + gain M X'r / n for the columns `tested`, where gain is n / (n - df) or else 1.

    An intercept takes one from n.
    """

    def __init__(
        self, sample: Sample, fit: Fit, df: int, tested: Ints, inverse: Inverse, adjust_df: bool
    ) -> None:
        self.design, self.support, self.tested = sample.design, fit.support, tested
        self.inverse, self.b = inverse, fit.coef * sample.coordinates.scale
        self.active = self.design.dense(self.support)
        self.residual = sample.target - self.b[self.support] @ self.active
        rank = self.design.n - sample.coordinates.fit_intercept
        self.gain = rank / (rank - df) if adjust_df else 1.0
        self.inflation = np.sqrt(self.gain * self.design.n / (rank - df))
        self.sigma = float(self.inflation * np.linalg.norm(self.residual))

    def estimates(self) -> Floats:
        scores = self.design.scores(self.residual[None])[0]
        return self.b[self.tested] + self.gain * (self.inverse.rows @ scores)

    def sandwich_errors(self) -> Floats:
        """Standard errors in which each row's squared residual stands for its own variance."""
        blocks = combined_columns(self.inverse.rows, self.design)
        lengths = [np.linalg.norm(images * self.residual, axis=1) for _, images in blocks]
        return self.inflation * np.concatenate(lengths)

    def widening(self) -> Floats:
        """The factor, at least 1, that brings each standard error up to the delta method's.

        While the support stays the same, a selected column's estimate is linear in y: its least
        squares coefficient, plus the correction off the support. Among correlated neighbours that
        varies more than M G M' says, since M is shrunk and least squares is not.
        """
        factors = np.ones(len(self.tested))
        selected = np.flatnonzero(self.b[self.tested])
        if not selected.size:
            return factors
        least_squares = np.linalg.pinv(self.active.T, rtol=1e-8)
        for part, images in combined_columns(self.inverse.rows[selected], self.design):
            here = selected[part]
            own = least_squares[np.searchsorted(self.support, self.tested[here])]
            outside = images - (images @ self.active.T) @ least_squares
            slope = np.linalg.norm(own + self.gain * outside, axis=1)
            # `sigma` holds a factor √gain beyond the noise's own level.
            usual = np.sqrt(self.gain) * self.inverse.spread[here]
            factors[here] = np.maximum(slope, usual) / np.where(usual > 0, usual, 1.0)
        return factors
