"""Sparse and penalised regression: any model, proved optimal, fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spreg.certificate.report import Certificate
from spreg.errors import InfeasibleError, NotCertifiedError, UnboundedError
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.results.path import Path
from spreg.store.pickling import _restore as _restore  # Every pickle names it here.
from spreg.terms.balls import L1Ball, ResidualBall, ScoreTube
from spreg.terms.concave import MCP, SCAD
from spreg.terms.decorators import concave_penalty, constraint, loss, penalty
from spreg.terms.fused import Fused, GeneralizedL1
from spreg.terms.glm import LogisticLoss, PoissonLoss
from spreg.terms.grouped import Group, SparseGroup
from spreg.terms.linear import Box, LinearEq, LinearIneq, NonNegative
from spreg.terms.losses import ScaledLoss, SqrtLoss, SquaredLoss
from spreg.terms.param import Param
from spreg.terms.penalties import L1, ElasticNet, Ridge
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss, Penalty
from spreg.terms.robust import HuberLoss, QuantileLoss
from spreg.terms.slope import Slope

if TYPE_CHECKING:
    from spreg import datasets, diagnostics, testing, theory
    from spreg.estimators import Classifier, Regressor
    from spreg.inference import debias, refit, residuals, stability, threshold
    from spreg.plots import plot
    from spreg.store.files import load, save
    from spreg.terms.adaptive import AdaptiveL1
    from spreg.terms.sublevel import PenaltyBall
    from spreg.tuning import noise, risk, theory_lam, tune
    from spreg.twins import equivalence

__version__ = "0.2.0"

# These load on first use, with the libraries that they need: name -> module.
_LAZY = {
    "AdaptiveL1": "spreg.terms.adaptive",
    "Classifier": "spreg.estimators",
    "PenaltyBall": "spreg.terms.sublevel",
    "Regressor": "spreg.estimators",
    "debias": "spreg.inference",
    "equivalence": "spreg.twins",
    "load": "spreg.store.files",
    "noise": "spreg.tuning",
    "plot": "spreg.plots",
    "refit": "spreg.inference",
    "residuals": "spreg.inference",
    "risk": "spreg.tuning",
    "save": "spreg.store.files",
    "stability": "spreg.inference",
    "testing": "spreg.testing",
    "theory_lam": "spreg.tuning",
    "threshold": "spreg.inference",
    "tune": "spreg.tuning",
    "datasets": "spreg.datasets",
    "diagnostics": "spreg.diagnostics",
    "theory": "spreg.theory",
}

__all__ = [
    "L1",
    "MCP",
    "SCAD",
    "AdaptiveL1",
    "Box",
    "Certificate",
    "Classifier",
    "ConcavePenalty",
    "Constraint",
    "ElasticNet",
    "Fit",
    "Fused",
    "GeneralizedL1",
    "Group",
    "HuberLoss",
    "InfeasibleError",
    "L1Ball",
    "LinearEq",
    "LinearIneq",
    "LogisticLoss",
    "Loss",
    "Model",
    "NonNegative",
    "NotCertifiedError",
    "Param",
    "Path",
    "Penalty",
    "PenaltyBall",
    "PoissonLoss",
    "QuantileLoss",
    "Regressor",
    "ResidualBall",
    "Ridge",
    "ScaledLoss",
    "ScoreTube",
    "Slope",
    "SparseGroup",
    "SqrtLoss",
    "SquaredLoss",
    "UnboundedError",
    "concave_penalty",
    "constraint",
    "datasets",
    "debias",
    "diagnostics",
    "equivalence",
    "load",
    "loss",
    "noise",
    "penalty",
    "plot",
    "refit",
    "residuals",
    "risk",
    "save",
    "stability",
    "testing",
    "theory",
    "theory_lam",
    "threshold",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'spreg' has no attribute {name!r}")
    module = import_module(_LAZY[name])
    globals()[name] = module if _LAZY[name] == f"spreg.{name}" else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
