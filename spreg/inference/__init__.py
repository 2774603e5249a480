"""What a fit can be trusted for: intervals, stable selections, second stages and residuals."""

from spreg.inference.debiasing import Debiased, debias
from spreg.inference.residual import Residuals, residuals
from spreg.inference.selection import Stability, stability
from spreg.inference.two_stage import Refit, Thresholded, refit, threshold

__all__ = [
    "Debiased",
    "Refit",
    "Residuals",
    "Stability",
    "Thresholded",
    "debias",
    "refit",
    "residuals",
    "stability",
    "threshold",
]
