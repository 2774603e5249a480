"""Exact asymptotics of the Lasso on independent Gaussian designs (Miolane and Montanari, 2018).

X has independent N(0, 1) entries, n and p grow with delta = n/p fixed, and there is no intercept
(with one, use n − 1 for n). Everything is on the scale theta = √n·coef: the `level` is L = √n·lam,
and the `risk` is ‖theta − theta*‖²/p = delta·‖coef − coef*‖².
"""

from spreg.theory.bayes import mmse
from spreg.theory.distance import joint_wasserstein, wasserstein
from spreg.theory.evolution import StateEvolution, best_level, convert_level, state_evolution
from spreg.theory.laws import LimitLaw
from spreg.theory.priors import BernoulliGaussian, Empirical, PointMasses, Prior
from spreg.theory.worst_case import Minimax, alpha_min, minimax, s_max

__all__ = [
    "BernoulliGaussian",
    "Empirical",
    "LimitLaw",
    "Minimax",
    "PointMasses",
    "Prior",
    "StateEvolution",
    "alpha_min",
    "best_level",
    "convert_level",
    "joint_wasserstein",
    "minimax",
    "mmse",
    "s_max",
    "state_evolution",
    "wasserstein",
]
