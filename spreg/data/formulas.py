"""Formulas such as "y ~ bs(age, df=4) + race", evaluated by formulaic."""

import ast
import builtins
import inspect
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, basis_spline, encode_contrasts, stateful_transform

from spreg.arrays import Floats
from spreg.data import frames, misreads
from spreg.data.checks import bad_entry, refuse_nonfinite, refuse_nonfinite_vector
from spreg.data.matrices import as_floats, as_matrix
from spreg.data.schema import Schema

# The key under which transforms find how many times each training row counts, or None.
COUNTS = "spreg.counts"


@stateful_transform
def _spline(x: Any, *args: Any, _state: Any = None, _context: Any = None, **options: Any) -> Any:
    """A B-spline basis that stays level beyond the training range, where a cubic would run off."""
    options = {"extrapolation": "clip", **options}
    if "knots" not in _state and (counts := _counts(_context)) is not None:
        basis_spline(x, *args, _state=_state, **options)
        given = inspect.signature(basis_spline).bind(x, *args, **options).arguments
        if given.get("df"):
            ends, values = given.get("degree", 3) + 1, np.asarray(x)
            inside = (values >= _state["lower_bound"]) & (values <= _state["upper_bound"])
            shares = np.linspace(0, 1, len(_state["knots"]) - 2 * ends + 2)[1:-1]
            _state["knots"][ends:-ends] = _quantiles(values[inside], counts[inside], shares)
    return basis_spline(x, *args, _state=_state, **options)


def _counts(context: Any) -> Floats | None:
    # formulaic also calls a nested transform with no context, just to find its variables.
    return None if context is None else context[COUNTS]


def _quantiles(values: Floats, counts: Floats, shares: Floats) -> list[float]:
    """NumPy's default quantiles of the values, each repeated `counts` times (1 or more)."""
    order = np.argsort(values)
    last = np.cumsum(counts[order]) - 1
    ranks = np.column_stack([last - counts[order] + 1, last]).ravel()
    return np.interp(shares * last[-1], ranks, np.repeat(values[order], 2)).tolist()


@stateful_transform
def _scale(
    x: Any,
    center: Any = True,
    scale: Any = True,
    ddof: float = 1,
    _state: Any = None,
    _context: Any = None,
) -> Any:
    """`scale(x)`, with the weighted mean and standard deviation."""
    if not _state and (counts := _counts(_context)) is not None:
        values = np.asarray(x, dtype=np.float64)
        if center is True:
            center = np.average(values, axis=0, weights=counts)
        if scale is True:
            scale = np.sqrt(counts @ (values - center) ** 2 / (counts.sum() - ddof))
    return TRANSFORMS["scale"](x, center, scale, ddof, _state=_state)


@stateful_transform
def _center(x: Any, _state: Any = None, _context: Any = None) -> Any:
    return _scale(x, scale=False, _state=_state, _context=_context)


def _categorical(data: Any, contrasts: Any = None, *, levels: Any = None) -> Any:
    """`C(x)`: an indicator for every level, or the given contrasts. Unknown levels are refused."""
    column = pd.Series(data)

    def encoder(values: Any, encoder_state: dict[str, Any], model_spec: Any, **_: Any) -> Any:
        known = encoder_state.get("categories", levels)
        if known is None:
            known = frames.observed_levels(column)
            if contrasts is not None and isinstance(column.dtype, pd.CategoricalDtype):
                # Contrasts, unlike indicators, give the declared order a meaning.
                known = column.cat.remove_unused_categories().cat.categories
        known = list(known)
        codes = frames.level_codes(column, known, column.name or "C(...)")
        encoder_state["checked"] = True
        return encode_contrasts(
            pd.Series(pd.Categorical.from_codes(codes, known)),
            contrasts,
            levels=known,
            reduced_rank=contrasts is not None,
            _state=encoder_state,
            _spec=model_spec,
        )

    return FactorValues(column, kind="categorical", spans_intercept=False, encoder=encoder)


CONTEXT = {"bs": _spline, "center": _center, "scale": _scale, "C": _categorical}


@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """Makes the design from new rows, with the training levels and knots."""

    spec: Any
    variables: tuple[str, ...]
    numeric: frozenset[str]
    levels: frames.Levels

    @property
    def takes_arrays(self) -> bool:
        """False if an array of raw variables could be mistaken for the finished design."""
        names = tuple(self.spec.column_names)
        return len(names) != len(self.variables) or names == self.variables

    def __call__(self, table: Any) -> Floats:
        frame = frames.select(frames.as_frame(table), self.variables, "X")
        data = _prepare(frame.set_axis(self.variables, axis=1), self.numeric, self.levels)
        return as_matrix(_evaluate(self.spec, data)[0])


def read_formula(
    frame: pd.DataFrame, formula: str, weights: Floats | None = None
) -> tuple[Floats, Schema, Floats, str]:
    """The design, its schema, the response and the response's name."""
    whole = frame.attrs.get(frames.WHOLE_LEVELS)
    frame = frame.set_axis([str(label) for label in frame.columns], axis=1)
    left, _ = _parse(formula, [])
    # The dot stands for the columns that the response does not read.
    taken = _variables(_factors(left), frame.columns)
    _, right = _parse(formula, [name for name in frame.columns if name not in taken])
    if not len(right):
        raise ValueError(f"The formula {formula!r} has no predictor. Add one.")
    y, response = _response(frame, left, weights)
    X, encoder = _learn(frame, right, whole, weights)
    spec = encoder.spec
    terms = {
        str(term): [spec.column_names[i] for i in at] for term, at in spec.term_indices.items()
    }
    schema = Schema.grouped(terms, encoder, learns=any(spec.transform_state.values()))
    refuse_nonfinite(X, schema)
    _refuse_row_mixing(X, frame, schema)
    return X, schema, y, response


def formula_levels(frame: pd.DataFrame, formula: str) -> frames.Levels:
    """The levels of each categorical factor of a formula."""
    return _factor_levels(read_formula(frame, formula)[1].encoder.spec)


def _factor_levels(spec: Any) -> frames.Levels:
    return {
        factor: tuple(state["categories"])
        for factor, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }


def _parse(formula: str, columns: list[str]) -> tuple[Any, Any]:
    """The terms of the two sides, without the intercept."""
    try:
        parsed = Formula(formula, _context={"__formulaic_variables_available__": columns})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {formula!r} cannot be read: {error}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula)) or len(left) != 1:
        raise ValueError(f"Write the formula {formula!r} as 'y ~ a + b', with one response.")
    terms = [term for term in right if term.degree > 0]
    if len(terms) == len(right):
        raise ValueError(
            f"The formula {formula!r} removes the intercept. Leave out '- 1' or '+ 0' and pass "
            "fit_intercept=False."
        )
    return left, SimpleFormula(terms)


def _factors(terms: Any) -> list[Any]:
    return list(dict.fromkeys(factor for term in terms for factor in term.factors))


def _variables(factors: Iterable[Any], columns: pd.Index) -> list[str]:
    """The columns that the factors read."""
    names: list[str] = []
    for factor in factors:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            names += _names_in(factor.expr, columns)
    return list(dict.fromkeys(names))


def _names_in(code: str, columns: pd.Index) -> Iterator[str]:
    # formulaic's `required_variables` misses the arguments of bs() and other stateful transforms.
    nodes = list(ast.walk(ast.parse(re.sub("`(.*?)`", lambda m: f"Q({m[1]!r})", code))))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                yield name
            case ast.Name(id=name) if node not in called:
                if name in columns or not (name in TRANSFORMS or hasattr(builtins, name)):
                    yield name


def _response(frame: pd.DataFrame, left: Any, weights: Floats | None) -> tuple[Floats, str]:
    name = str(left[0])
    used = frames.select(frame, _variables(_factors(left), frame.columns), "The formula")
    # A bare response must be numbers; an expression may compare text, as in I(status == 'dead').
    numeric = frozenset(label for label in used if label == name or not _is_label(used[label]))
    for label in used:
        if label not in numeric and misreads.is_text(used[label]):
            misreads.refuse_disguised(used[label], label)
            misreads.refuse_padded(used[label], label)
    y, _ = _train(left, {}, _prepare(used, numeric, {}, predictor=False), weights)
    if y.shape[1] != 1:
        raise ValueError(f"The response {name!r} gives {y.shape[1]} columns. It must give one.")
    refuse_nonfinite_vector(y[:, 0], f"The response {name!r}")
    return y[:, 0], name


def _is_label(column: pd.Series) -> bool:
    return frames.is_category(column.dtype) or misreads.is_text(column)


def _learn(
    frame: pd.DataFrame, right: Any, whole: frames.Levels | None, weights: Floats | None
) -> tuple[Floats, FormulaEncoder]:
    factors = _factors(right)
    variables = _variables(factors, frame.columns)
    frame = frames.select(frame, variables, "The formula")
    bare = {factor.expr for factor in factors if factor.eval_method is Factor.EvalMethod.LOOKUP}
    implicit = _variables((f for f in factors if not f.expr.startswith("C(")), frame.columns)
    levels: frames.Levels = {}
    for name in implicit:
        misreads.refuse_unnamed(name)
        column = frame[name]
        if whole is None and misreads.is_text(column):
            misreads.refuse_disguised(column, name)
            misreads.refuse_padded(column, name)
            if name in bare:
                misreads.refuse_identifier(column, name)
        if name in bare and _is_label(column):
            levels[name] = (whole or {}).get(name) or frames.category_levels(column, name)
    numeric = frozenset(
        name
        for name, column in frame.items()
        if frames.is_numeric(column) or (name in bare and name not in levels)
    )
    X, spec = _train(right, whole or {}, _prepare(frame, numeric, levels), weights)
    for factor in _factor_levels(spec):
        if factor not in levels and "checked" not in spec.encoder_state[factor][1]:
            raise ValueError(f"The term {factor!r} gives text. For categories, write C({factor}).")
    return as_matrix(X), FormulaEncoder(spec, tuple(variables), numeric, levels)


def _train(
    terms: Any, levels: frames.Levels, data: pd.DataFrame, weights: Floats | None
) -> tuple[Floats, Any]:
    """The design of all rows, with the knots and means that their weights imply."""
    if weights is None:
        return _evaluate(_spec(terms, levels), data)
    kept = weights > 0
    # Whole numbers are repeats. Smaller weights are scaled up until the lightest counts once.
    counts = weights[kept] / min(weights[kept].min(), 1.0)
    if kept.all():
        return _evaluate(_spec(terms, levels), data, counts)
    learnt = _evaluate(_spec(terms, levels), data[kept].reset_index(drop=True), counts)[1]
    return _evaluate(_spec(terms, levels).update(transform_state=learnt.transform_state), data)


def _spec(terms: Any, levels: frames.Levels) -> Any:
    state = {
        factor: (Factor.Kind.CATEGORICAL, {"categories": list(known)})
        for factor, known in levels.items()
    }
    return ModelSpec(
        formula=terms,
        ensure_full_rank=False,
        na_action="ignore",
        output="numpy",
        encoder_state=state,
    )


def _prepare(
    frame: pd.DataFrame, numeric: frozenset[str], levels: frames.Levels, predictor: bool = True
) -> pd.DataFrame:
    """The columns in the types that training fixed, with nothing missing."""
    if not len(frame):
        raise ValueError("X is empty. It needs a row at least.")
    columns = {}
    for name, column in frame.items():
        if name in levels:
            codes = frames.level_codes(column, levels[name], name)
            columns[name] = pd.Categorical.from_codes(codes, list(levels[name]))
        elif name in numeric and column.dtype != bool:
            columns[name] = frames.numbers(column, name, predictor=predictor)
            refuse_nonfinite_vector(columns[name], f"Column {name!r}")
        elif column.isna().any():
            raise bad_entry(f"Column {name!r}", int(column.isna().argmax()))
        else:
            columns[name] = column.array
    return pd.DataFrame(columns, index=range(len(frame)))


def _evaluate(spec: Any, data: pd.DataFrame, counts: Floats | None = None) -> tuple[Floats, Any]:
    try:
        # The log of a negative number is reported afterwards, with its term and row.
        with np.errstate(all="ignore"):
            matrix = spec.get_model_matrix(data, context={**CONTEXT, COUNTS: counts})
    except TypeError as error:
        raise ValueError(
            "A term of the formula does not give numbers. If it gives labels, wrap it in C()."
        ) from error
    except FormulaicError as error:
        raise ValueError(f"The formula cannot be evaluated: {error}") from error
    return as_floats(np.asarray(matrix), "A term of the formula"), matrix.model_spec


def _refuse_row_mixing(X: Floats, frame: pd.DataFrame, schema: Schema) -> None:
    """Refuse a term such as I(x - x.mean()), which `predict` would take from the new rows."""
    factors = _factors(schema.encoder.spec.formula)
    if all(factor.eval_method is Factor.EvalMethod.LOOKUP for factor in factors):
        return
    rows = np.arange(len(X) - 1, -1, -max(2, len(X) // 8))
    drift = np.abs(schema.encoder(frame.iloc[rows]) - X[rows]).max(axis=0)
    mixed = ~(drift <= 1e-8 * np.abs(X).max(axis=0))
    if mixed.any():
        raise ValueError(
            f"The term {schema.names[mixed.argmax()]!r} depends on the other rows, so it would "
            "mean something else at predict. Use center(x) or scale(x), which remember the "
            "training rows, or compute the column beforehand."
        )
