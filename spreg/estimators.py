"""Any model as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from spreg.arrays import Floats
from spreg.data.checks import bad_entry, refuse_nonfinite_vector
from spreg.data.dataset import Dataset, check_inputs, read
from spreg.data.matrices import is_on_disk, is_table
from spreg.model import Model
from spreg.results.fit import Fit
from spreg.store.pickling import storable
from spreg.terms.glm import LogisticLoss, PoissonLoss
from spreg.terms.losses import SquaredLoss
from spreg.terms.param import Param
from spreg.terms.penalties import L1

OPTIONS = ("fit_intercept", "standardize", "solver", "tol", "solver_options", "lla_steps")
DEFAULT_LAM = 0.01


@storable
class _Estimator(BaseEstimator):
    """An estimator whose parameters are the fitting options and the model's Params."""

    _default: ClassVar[Model]

    def __init__(
        self,
        model: Model | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        solver: str = "auto",
        tol: float = 1e-6,
        solver_options: Mapping[str, Any] | None = None,
        lla_steps: int | None = None,
        **params: float | None,
    ) -> None:
        self._params = params if model is not None else {"lam": None, **params}
        self.model = model
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.solver = solver
        self.tol = tol
        self.solver_options = solver_options
        self.lla_steps = lla_steps

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, and each Param of the model under its own name (None until it is set)."""
        return {**self._param_values(), **super().get_params(deep)}

    def set_params(self, **params: Any) -> Self:
        """Set options and Params. A new `model` comes first, so its own Params can be set too."""
        self.model = params.pop("model", self.model)
        return super().set_params(**params)

    # scikit-learn allows no public attribute beyond the signature, so Params live in `_params`.
    def __getattr__(self, name: str) -> Any:
        values = self._param_values()
        if name in values:
            return values[name]
        if name == "penalty" and "coef_" in vars(self):
            return self._penalty()
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("model", *OPTIONS) and name in self._param_values():
            self._params = {**self._params, name: value}
        else:
            super().__setattr__(name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X as given, the Euclidean norm of all its coefficients."""
        check_is_fitted(self, "coef_")
        _, columns = self._first_fit().coordinates.schema.groups()
        return np.sqrt(np.bincount(columns, (np.atleast_2d(self.coef_) ** 2).sum(axis=0)))

    def _first_fit(self) -> Fit:
        return self.fits_[0] if "fits_" in vars(self) else self.fit_

    def _penalty(self) -> str | None:
        """`SelectFromModel` reads "l1" as: keep the non-zeros, not those above the mean."""
        if self.coef_.shape[-1] != self.n_features_in_:
            raise ValueError(
                "A category has a coefficient for each level, so coef_ cannot select columns of "
                "X. Pass importance_getter='feature_importances_' and threshold=1e-12 to "
                "SelectFromModel."
            )
        model = self._first_fit().model
        terms = (*model.penalties, *model.constraints)
        return "l1" if any(term.makes_zeros for term in terms) else None

    def _unbound(self) -> Any:
        return self._default if self.model is None else self.model

    def _param_values(self) -> dict[str, Any]:
        model = vars(self).get("model")
        names = model.params if isinstance(model, Model) else ()
        return {**dict.fromkeys(names), **vars(self).get("_params", {})}

    def _bound(self) -> Model:
        model, kind = self._unbound(), type(self).__name__
        if not isinstance(model, Model):
            raise TypeError(f"{kind} takes a sp.Model(...), not {type(model).__name__}.")
        given = {name: value for name, value in self._params.items() if value is not None}
        model = model.bind(**({"lam": DEFAULT_LAM, **given} if self.model is None else given))
        for name in model.params:
            if name in ("model", *OPTIONS):
                raise ValueError(f"Param {name!r} has the name of an option of {kind}. Rename it.")
            raise ValueError(
                f"Param {name!r} has no value. Pass {kind}(model, {name}=...), or search over it "
                "with GridSearchCV."
            )
        return model

    def _target(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """y as a flat array, once it is known to line up with X and the weights."""
        kind = type(self).__name__
        if y is None:
            raise ValueError(f"{kind} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            raise TypeError(f"{kind} takes the values of y. For names and formulas, use Model.fit.")
        check_inputs(X, y, sample_weight)
        return column_or_1d(y, warn=True)

    def _checked(self, X: Any, reset: bool) -> Any:
        if reset:
            self._named = is_table(X)
        # Tables keep their names and categories, and arrays on disk stay there.
        whole = is_table(X) or is_on_disk(X)
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=whole,
            accept_sparse="csc",
            ensure_all_finite=False,
        )

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self, "coef_")
        return X if is_table(X) and self._named else self._checked(X, reset=False)

    def _solve(self, model: Model, data: Dataset) -> Fit:
        return model.fit(data, **{name: getattr(self, name) for name in OPTIONS})


class Regressor(RegressorMixin, _Estimator):
    """A model as a scikit-learn regressor.

    It also takes `fit_intercept`, `standardize`, `solver`, `tol`, `solver_options` and `lla_steps`,
    as `Model.fit` does.

    Args:
        model: Any model. The default is the Lasso, whose Param `lam` is 0.01 unless given.
        **params: Values for the model's Params. Each is a parameter of the estimator under its
            own name, for `set_params` and `GridSearchCV`.

    Attributes:
        fit_: The `Fit`, with its `certificate`, `names` and duals.
        coef_: One coefficient for each of `fit_.names`: a `category` column has one for each level.
        intercept_: The intercept.
    """

    _default = Model(SquaredLoss() + L1(Param("lam")))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a table. Only a certified answer is kept."""
        model, target = self._bound(), self._target(X, y, sample_weight)
        self.fit_ = self._solve(model, read(self._checked(X, reset=True), target, sample_weight))
        self.coef_, self.intercept_ = self.fit_.coef, self.fit_.intercept
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted mean. A table's columns are matched by name."""
        X = self._new_rows(X)
        return self.fit_.predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        loss = getattr(self.model, "loss", None)
        tags.target_tags.positive_only = isinstance(loss, PoissonLoss)
        return tags


def _is_logistic(estimator: "Classifier") -> bool:
    return isinstance(getattr(estimator._unbound(), "loss", None), LogisticLoss)


class Classifier(ClassifierMixin, _Estimator):
    """A model as a scikit-learn classifier, for labels of any type.

    With two classes, the second of `classes_` is y = 1. With more, each class is fitted against
    the rest, and the probabilities are scaled to sum to 1. The options are those of `Regressor`.

    Args:
        model: A model with `LogisticLoss`, or with a loss of your own on y in {0, 1} for which
            eta > 0 predicts 1. The default is ℓ1 logistic regression, whose Param `lam` is 0.01
            unless given.
        **params: Values for the model's Params, as for `Regressor`.

    Attributes:
        classes_: The sorted labels of the rows of positive weight.
        fits_: One `Fit` for two classes, else one for each class.
        coef_: A row of coefficients for each of `fits_`.
        intercept_: An intercept for each of `fits_`.
    """

    _default = Model(LogisticLoss() + L1(Param("lam")))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a table. Only certified answers are kept."""
        model = self._bound()
        if model.loss is None or model.loss.residual_based or isinstance(model.loss, PoissonLoss):
            raise ValueError(
                "Classifier needs a loss on labels, as in Model(sp.LogisticLoss() + penalty). For "
                "this model, use sp.Regressor."
            )
        labels, codes = _encoded(self._target(X, y, sample_weight))
        data = read(self._checked(X, reset=True), codes, sample_weight)
        present = np.flatnonzero(np.bincount(codes, data.weights))
        if len(present) < 2:
            raise ValueError(
                f"y holds one class only ({labels[present[0]]}) in the rows of positive weight. "
                "Give rows of two classes at least."
            )
        targets = present[1:] if len(present) == 2 else present
        self.fits_ = [self._solve(model, replace(data, y=1.0 * (codes == k))) for k in targets]
        self.classes_ = labels[present]
        self.coef_ = np.array([fit.coef for fit in self.fits_])
        self.intercept_ = np.array([fit.intercept for fit in self.fits_])
        return self

    @property
    def fit_(self) -> Fit:
        """The one `Fit` of two classes, with its certificate."""
        if len(self.fits_) > 1:
            raise AttributeError("There is one Fit for each class: use fits_.")
        return self.fits_[0]

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second class if there are two, else a column for each."""
        X = self._new_rows(X)
        scores = np.column_stack([fit.linear_predictor(X) for fit in self.fits_])
        return scores[:, 0] if len(self.fits_) == 1 else scores

    def predict(self, X: Any) -> Any:
        """The label with the highest score. A table's columns are matched by name."""
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(_is_logistic)
    def predict_proba(self, X: Any) -> Floats:
        """A probability for each of `classes_`. Only with `LogisticLoss`."""
        return softmax(log_expit(self._scores(X)), axis=1)

    def _scores(self, X: Any) -> Floats:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _encoded(y: Any) -> tuple[Any, Any]:
    """The sorted labels, and each row's position among them."""
    if (missing := pd.isna(y)).any():
        raise bad_entry("y", int(missing.argmax()))
    try:
        labels, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise TypeError("The labels of y cannot be sorted. Give them all one type.") from error
    if y.dtype.kind == "f":
        refuse_nonfinite_vector(y, "y")
        check_classification_targets(y)
    return labels, codes
