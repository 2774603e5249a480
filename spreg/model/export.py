"""A model as one CVXPY problem, in the user's hands."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from spreg.data.dataset import Dataset
from spreg.data.design import refuse_beyond_memory
from spreg.data.sample import prepare, storage_of
from spreg.functions.expression import refuse_nonconvex
from spreg.model.auditing import model_coefficients
from spreg.solve.options import Options
from spreg.store.pickling import storable
from spreg.terms.losses import ScaledLoss
from spreg.terms.protocol import ConcavePenalty, Constraint, Loss
from spreg.terms.scope import Memo, Scope


@storable
@dataclass(frozen=True)
class CvxpyModel:
    """The full problem. Solve `problem`, then read `coef.value` and `intercept.value`.

    Attributes:
        coef: The variable for the coefficients, in the user's units.
        intercept: A variable, or the constant 0 if no intercept is fitted.
        sigma: The variable for the noise level of `ScaledLoss`; otherwise None.
    """

    problem: Any
    coef: Any
    intercept: Any
    sigma: Any = None


def to_cvxpy(model: Any, data: Dataset, options: Options, at: Any) -> CvxpyModel:
    X, memo = data.X, Memo()
    if not storage_of(X).in_memory:
        refuse_beyond_memory(100.0 * X.shape[0] * X.shape[1], "all of X inside CVXPY")
        X = np.asarray(X, dtype=np.float64)
    sample = prepare(data, options.fit_intercept, options.standardize)
    coordinates = sample.coordinates
    X = X if coordinates.rows is None else X[coordinates.rows]
    y, root, scale = sample.y, coordinates.root, coordinates.scale
    coef = cp.Variable(X.shape[1], name="coef")
    intercept = cp.Variable(name="intercept") if options.fit_intercept else cp.Constant(0.0)
    b = cp.multiply(scale, coef) if options.standardize else coef
    sigma = cp.Variable(name="sigma") if isinstance(model.loss, ScaledLoss) else None
    # With eta as a variable, X stands in the problem once, and X'X never.
    eta = cp.Variable(len(y), name="eta")
    objective, constraints = [], [eta == X @ coef + intercept]
    weighted = cp.multiply(root**2, y - eta)
    if model.loss is None and options.fit_intercept:
        constraints.append(cp.sum(weighted) == 0)

    for given in model.terms:
        scope = Scope(sample, memo, given.name, given.on)
        term, where, part, limits = given.resolve(scope), scope.where, None, []
        if isinstance(term, Loss):
            term.check_response(y)
            part = (
                term.joint(y, eta, root**2, sigma)
                if isinstance(term, ScaledLoss)
                else term.total(y, eta, root**2)
            )
        elif isinstance(term, ConcavePenalty):
            if at is None:
                raise ValueError(
                    f"{term.name} is not convex, so CVXPY cannot express it. Pass at=coef for the "
                    "convex problem with its tangent at those coefficients."
                )
            tangent = term.function(scope).majoriser(model_coefficients(at, sample)[None])
            part = tangent.conic(b, np.ones(len(scale)), 1.0)[0]
        elif isinstance(term, Constraint):
            argument = coef if term.user_units else b
            if term.acts_on == "scores":
                argument = cp.multiply(
                    1 / scale, X.T @ weighted - coordinates.mean * cp.sum(weighted)
                )
            argument = (
                cp.multiply(root, y - eta) if term.acts_on == "residuals" else argument[where]
            )
            limits = term.conic(argument)[1]
        else:
            part, excluded = term.expression(b[where]), term.excluded()
            if excluded is not None and excluded.any():
                limits = [coef[where][np.flatnonzero(excluded)] == 0]
        if not term.built_in:
            refuse_nonconvex(term.name, part, limits)
        if part is not None:
            objective.append(
                part if isinstance(term, Loss | ConcavePenalty) else term.strength * part
            )
        constraints += limits
    return CvxpyModel(cp.Problem(cp.Minimize(sum(objective)), constraints), coef, intercept, sigma)
