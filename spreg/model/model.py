"""A loss, penalties and constraints."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from spreg.certificate.report import Certificate
from spreg.data.dataset import read
from spreg.model import fitting
from spreg.results.fit import Fit
from spreg.results.path import Path
from spreg.scalars import number
from spreg.solve.options import Options
from spreg.store.pickling import storable
from spreg.terms.base import Addend, Sum, Term
from spreg.terms.protocol import Constraint, Loss
from spreg.tolerances import DEFAULT_TOL

if TYPE_CHECKING:
    from spreg.model.explanation import Explanation
    from spreg.model.export import CvxpyModel


@storable
class Model:
    """Minimise a loss plus penalties, subject to constraints. Immutable, and holds no data.

    In every method, X is an array, a sparse matrix, a table (pandas, Polars, Arrow) or an array
    on disk, and y is the response or, with a table, its column's name or a formula. `**options`
    are those of `fit`.

    Args:
        objective: At most one loss, plus any number of penalties.
        constraints: Any number of constraints.

    Attributes:
        loss: The loss, or None.
        penalties: A tuple of its penalties.
        constraints: A tuple of its constraints.
        bound: The values that `bind` has given to Params.
    """

    loss: Loss | None
    penalties: tuple[Any, ...]
    constraints: tuple[Constraint, ...]
    bound: Mapping[str, float]
    params: tuple[str, ...]

    def __init__(
        self, objective: Addend | Sum, constraints: Iterable[Constraint] | Constraint | None = ()
    ) -> None:
        addends = tuple(objective) if isinstance(objective, Sum | list | tuple) else (objective,)
        limits = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
        limits = () if constraints is None else limits
        _check_kinds(addends, limits)
        losses = [term for term in addends if isinstance(term, Loss)]
        if len(losses) > 1:
            names = " and ".join(loss.name for loss in losses)
            raise ValueError(f"A model has at most one loss, but this has {names}. Keep one.")
        penalties = tuple(term for term in addends if not isinstance(term, Loss))
        vars(self).update(loss=next(iter(losses), None), penalties=penalties, constraints=limits)
        params = tuple(dict.fromkeys(name for term in self.terms for name in term.params))
        vars(self).update(params=params, bound={})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A Model is immutable. Make a new one, or use bind.")

    @property
    def terms(self) -> tuple[Term, ...]:
        """The loss if there is one, then the penalties, then the constraints."""
        return (*([] if self.loss is None else [self.loss]), *self.penalties, *self.constraints)

    @property
    def objective(self) -> Sum:
        return Sum(tuple(term for term in self.terms if isinstance(term, Addend)))

    def bind(self, /, **values: float) -> "Model":
        """The model with some of its Params set, as in `model.bind(lam=0.1)`."""
        for name, value in values.items():
            if name not in self.params:
                free = ", ".join(self.params) or "none"
                raise ValueError(f"The model has no free Param {name!r}; its Params are: {free}.")
            values[name] = number(f"Param {name!r}", value, low=-float("inf"), ends="()")
        objective = Sum(tuple(term.bind(**values) for term in self.objective))
        model = Model(objective, [term.bind(**values) for term in self.constraints])
        vars(model)["bound"] = {**self.bound, **values}
        return model

    def fit(
        self,
        X: Any,
        y: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        sample_weight: Any = None,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        *,
        max_iter: int | None = None,
        solver_options: Mapping[str, Any] | None = None,
        lla_steps: int | None = None,
    ) -> Fit:
        """Solve the model, and return the answer only if its certificate passes.

        Args:
            fit_intercept: Fit an intercept, which is never penalised.
            standardize: Let penalties, `L1Ball` and `ScoreTube` act on the coefficients of
                columns with mean square 1 (centred, if there is an intercept). `coef` and the
                other constraints stay in the user's units.
            sample_weight: A non-negative weight for each row; whole numbers act as repeats.
            solver: "auto", "native", "proximal", "clarabel", "ecos", "scs", "osqp" or "highs".
                If the named one cannot reach a certificate, another takes over.
            tol: The tolerance of the certificate.
            max_iter: A limit on each engine's iterations.
            solver_options: Settings passed through CVXPY to the named conic solver.
            lla_steps: Concave penalties start from zero, so that the first solve is the Lasso's,
                and are reweighted until stationary. This stops after so many reweightings; 1 is
                the one-step estimator.

        Raises:
            InfeasibleError: The constraints conflict.
            UnboundedError: There is no optimum, as for separable classes with no penalty.
            NotCertifiedError: No engine could certify an answer.
        """
        options = Options(
            fit_intercept, standardize, solver, tol, max_iter, solver_options, lla_steps
        )
        self._require_bound("fit")
        return fitting.fit(self, read(X, y, sample_weight), options)

    def path(
        self,
        X: Any,
        y: Any = None,
        values: Any = None,
        *,
        n_values: int = 100,
        min_ratio: float | None = None,
        sample_weight: Any = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Path:
        """A certified fit at each value of the model's one free Param, each warm from the last.

        Args:
            values: The values, which come back in this order. The default is `grid`, as far as
                the model has an optimum. "knots" gives the exact values at which a Lasso bends.
            n_values: The length of the default grid.
            min_ratio: Its last strength as a share of its first.
            progress: Whether to show a bar. The default does so for long runs, except in logs.
        """
        self._require_one_param()
        data, settings = read(X, y, sample_weight), Options.of(options)
        return fitting.path(self, data, settings, values, n_values, min_ratio, progress)

    def grid(
        self,
        X: Any,
        y: Any = None,
        n_values: int = 100,
        min_ratio: float | None = None,
        *,
        sample_weight: Any = None,
        **options: Any,
    ) -> Any:
        """The automatic values for the one free Param, the most regularised first.

        A strength runs in equal ratios from lam_max, past which the fit no longer changes, down
        to `min_ratio` of it: by default 1e-2 if there are no more rows than columns, else 1e-3.
        A penalty with no lam_max, such as ridge, starts near its limit and runs down to 1e-5. The
        radius of an `L1Ball` runs in equal steps over the norms of the same fits.
        """
        self._require_one_param()
        return fitting.grid(
            self, read(X, y, sample_weight), Options.of(options), n_values, min_ratio
        )

    def lam_max(self, X: Any, y: Any = None, **options: Any) -> float:
        """The first value of `grid`: for a sparse penalty, the least that zeroes all it can."""
        return float(self.grid(X, y, 1, **options)[0])

    def certify(
        self,
        X: Any,
        y: Any,
        coef: Any,
        intercept: float | None = None,
        *,
        sample_weight: Any = None,
        **options: Any,
    ) -> Certificate:
        """The certificate of anyone's coefficients.

        Args:
            coef: In the user's units: one for each column, or a dict or Series by name (0 where
                left out). Or a `Fit`, whose columns are matched by name; its options, such as
                `standardize`, must be given again.
            intercept: None takes a `Fit`'s own, or else the best for these coefficients.
        """
        from spreg.model.auditing import certify

        self._require_bound("certify")
        return certify(self, read(X, y, sample_weight), Options.of(options), coef, intercept)

    def to_cvxpy(
        self, X: Any, y: Any = None, *, at: Any = None, sample_weight: Any = None, **options: Any
    ) -> "CvxpyModel":
        """The full problem in CVXPY, written from the terms' own expressions and not rescaled.

        Args:
            at: For a concave penalty, which CVXPY cannot express: the coefficients at which to
                replace it by its tangent weighted norm.
        """
        from spreg.model.export import to_cvxpy

        self._require_bound("to_cvxpy")
        return to_cvxpy(self, read(X, y, sample_weight), Options.of(options), at)

    def explain(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, **options: Any
    ) -> "Explanation":
        """The problem graph, the engine that would run, and why. Nothing is solved."""
        from spreg.model.explanation import explain

        return explain(self, read(X, y, sample_weight), Options.of(options))

    def position_of(self, term: Term) -> int:
        """Where a term stands in `terms`. It may be given as it was before `bind` or scaling."""
        if not isinstance(term, Term):
            raise TypeError(f"Expected one of the model's terms, not {type(term).__name__}.")
        wanted = term.substituted(self.bound)
        for matches in (
            lambda own: own is term,
            lambda own: own == wanted,
            lambda own: own.replace(factor=1) == wanted.replace(factor=1),
        ):
            for position, own in enumerate(self.terms):
                if matches(own):
                    return position
        listed = ", ".join(map(repr, self.terms))
        raise ValueError(f"{term!r} is not in the model. Pass one of its terms: {listed}.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        limits = f", {list(self.constraints)!r}" if self.constraints else ""
        return f"Model({self.objective!r}{limits})"

    def __str__(self) -> str:
        lines = [f"minimise    {self.objective}"]
        lines += [f"{'' if i else 'subject to':12}{c}" for i, c in enumerate(self.constraints)]
        residual = self.loss is None or self.loss.residual_based
        return "\n".join(
            [*lines, f"where       {'r = y - b0 - Xb' if residual else 'eta = b0 + Xb'}"]
        )

    def _repr_latex_(self) -> str:
        rows = [r"\text{minimise}\quad & " + " + ".join(t.formula(True) for t in self.objective)]
        for i, term in enumerate(self.constraints):
            rows.append(("" if i else r"\text{subject to}\quad") + " & " + term.formula(True))
        return "$$\\begin{aligned}" + r" \\ ".join(rows) + "\\end{aligned}$$"

    def _require_bound(self, call: str) -> None:
        if self.params:
            example = ", ".join(f"{name}=..." for name in self.params)
            raise ValueError(
                f"{call} needs a value for every Param, but {', '.join(map(repr, self.params))} is "
                f"free. Use model.bind({example}), model.path or sp.tune."
            )

    def _require_one_param(self) -> None:
        if not self.params:
            raise ValueError("A path needs a free Param. Write one in, as in L1(sp.Param('lam')).")
        if len(self.params) > 1:
            raise ValueError(
                f"A path follows one Param, but {', '.join(map(repr, self.params))} are free. Fix "
                "all but one with model.bind(...), or use sp.tune."
            )


def _check_kinds(addends: tuple[Any, ...], limits: tuple[Any, ...]) -> None:
    if not addends:
        raise ValueError("A model needs an objective: a loss, penalties, or both.")
    for given, kind, place in ((addends, Addend, "objective"), (limits, Constraint, "constraints")):
        for term in given:
            if isinstance(term, kind):
                continue
            if isinstance(term, Term):
                raise TypeError(
                    f"{term.name} does not belong among the {place}. Write "
                    "Model(loss + penalties, [constraints])."
                )
            hint = f" Call it first: {term.__name__}(...)." if hasattr(term, "__name__") else ""
            raise TypeError(
                f"The {place} must be made of spreg terms, not {type(term).__name__}."
                f"{hint or ' Wrap a CVXPY expression with @sp.penalty or @sp.constraint.'}"
            )
