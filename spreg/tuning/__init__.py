"""Choosing Params, and estimating noise and risk."""

from spreg.tuning.levels import theory_lam
from spreg.tuning.result import Tuning
from spreg.tuning.risks import Risk, risk
from spreg.tuning.search import tune
from spreg.tuning.sigma import Noise, noise

__all__ = ["Noise", "Risk", "Tuning", "noise", "risk", "theory_lam", "tune"]
