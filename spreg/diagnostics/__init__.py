"""Whether the statistics can be right on a design: its constants, and what they guarantee.

Throughout, G = X'X/n, S is a support of k columns, and N is the rest. Functions that read X take
the data forms of `Model.fit` and its options `fit_intercept=True`, `standardize=False` and
`sample_weight=None`; or a `Design` from `prepare`, to read X only once. They take coefficients
as an array, a dict or Series by column name, or anything with a `coef`. Functions that read no X
match coefficients by position.
"""

from spreg.diagnostics.accuracy import (
    Approximation,
    Losses,
    SelectionErrors,
    best_approximation,
    effective_support,
    losses,
    lq_radius,
    selection_errors,
)
from spreg.diagnostics.bounds import (
    OracleBounds,
    basic_inequality,
    grouping_bound,
    oracle_bounds,
    sample_size,
    score_bound,
    score_event,
    sparse_oracle_bound,
)
from spreg.diagnostics.cone import (
    RestrictedEigenvalues,
    compatibility,
    in_cone,
    restricted_eigenvalues,
)
from spreg.diagnostics.correlation import (
    Coherence,
    SparseEigenvalues,
    coherence,
    sparse_eigenvalues,
)
from spreg.diagnostics.design import Design, prepare
from spreg.diagnostics.figures import Figure, Inequality
from spreg.diagnostics.oracle import Oracle, oracle_estimator
from spreg.diagnostics.overview import Report, report
from spreg.diagnostics.recovery import (
    BetaMin,
    Irrepresentable,
    Witness,
    beta_min,
    irrepresentable,
    witness,
)
from spreg.diagnostics.ties import Uniqueness, uniqueness

__all__ = [
    "Approximation",
    "BetaMin",
    "Coherence",
    "Design",
    "Figure",
    "Inequality",
    "Irrepresentable",
    "Losses",
    "Oracle",
    "OracleBounds",
    "Report",
    "RestrictedEigenvalues",
    "SelectionErrors",
    "SparseEigenvalues",
    "Uniqueness",
    "Witness",
    "basic_inequality",
    "best_approximation",
    "beta_min",
    "coherence",
    "compatibility",
    "effective_support",
    "grouping_bound",
    "in_cone",
    "irrepresentable",
    "losses",
    "lq_radius",
    "oracle_bounds",
    "oracle_estimator",
    "prepare",
    "report",
    "restricted_eigenvalues",
    "sample_size",
    "score_bound",
    "score_event",
    "selection_errors",
    "sparse_eigenvalues",
    "sparse_oracle_bound",
    "uniqueness",
    "witness",
]
