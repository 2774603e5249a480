"""Formulas such as "y ~ bs(age, df=4) + race" as designs.

formulaic evaluates the terms, except the *plain* ones: numeric columns taken as they are. There
may be many thousands of those, so they are copied as one block.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from spreg.arrays import Floats
from spreg.data import frames, misreads
from spreg.data.checks import bad_entry, refuse_nonfinite, refuse_nonfinite_vector
from spreg.data.formula_syntax import factors_of, is_bare, is_row_wise, parse, variables_of, written
from spreg.data.formula_transforms import context
from spreg.data.matrices import as_floats, as_matrix
from spreg.data.schema import Schema
from spreg.store.pickling import storable

# A term that might depend on other rows is evaluated alone on its extreme rows and this many more.
PROBED_ROWS = 6
# It must agree with its value in the whole table, to this share of its largest value.
ROW_TOLERANCE = 1e-8


@storable
@dataclass(frozen=True, eq=False)
class FormulaEncoder:
    """Makes the design from new rows, with the training levels and knots.

    Attributes:
        spec: formulaic's record of the terms that it evaluates.
        names: The columns that those terms make.
        variables: The columns that those terms read. Some are `numeric`, and some have `levels`.
        plain: The columns that are plain terms, which stand at `places` in the design.
    """

    spec: Any
    names: tuple[str, ...]
    variables: tuple[str, ...]
    numeric: frozenset[str]
    levels: frames.Levels
    plain: tuple[str, ...] = ()
    places: tuple[int, ...] = ()

    @classmethod
    def from_learnt(
        cls, terms: list[Any], transforms: dict[str, Any], factors: dict[str, Any], **fields: Any
    ) -> "FormulaEncoder":
        """The encoder of terms whose knots, means and categories are known already."""
        spec = _spec(terms, {}).update(transform_state=transforms, encoder_state=factors)
        return cls(spec, **fields)

    @property
    def takes_arrays(self) -> bool:
        """False if an array of raw variables could be mistaken for the finished design."""
        made, read = self.names, {*self.variables, *self.plain}
        return len(made) + len(self.plain) != len(read) or read.issuperset(made)

    def __call__(self, table: Any) -> Floats:
        frame = frames.as_frame(table)
        if not len(frame):
            raise ValueError("X is empty. It needs a row at least.")
        used = frames.select(frame, self.variables, "X").set_axis(self.variables, axis=1)
        frames.refuse_large_design(len(frame), len(self.names))
        evaluated, _ = _evaluate(self.spec, _prepare(used, self.numeric, self.levels))
        return self.joined(evaluated, frame)

    def joined(self, evaluated: Floats, frame: pd.DataFrame) -> Floats:
        """The design: the evaluated columns, with the plain ones in their places."""
        if not self.plain:
            return as_matrix(evaluated)
        block = frames.number_block(frames.select(frame, self.plain, "X"))
        first_bad = int(np.isfinite(block).all(axis=0).argmin())
        refuse_nonfinite_vector(block[:, first_bad], f"Column {self.plain[first_bad]!r}")
        if not evaluated.size:
            return as_matrix(block)
        X = np.empty((len(frame), len(self.plain) + evaluated.shape[1]), order="F")
        is_plain = np.isin(np.arange(X.shape[1]), self.places)
        X[:, is_plain], X[:, ~is_plain] = block, evaluated
        return X


def read_formula(
    frame: pd.DataFrame, formula: str, weights: Floats | None = None
) -> tuple[Floats, Schema, Floats, str]:
    """The design, its schema, the response and the response's name."""
    if not len(frame):
        raise ValueError("X is empty. It needs a row at least.")
    frame = frame.set_axis([str(label) for label in frame.columns.tolist()], axis=1)
    response, terms = parse(formula, frame.columns)
    y = _response(frame, response, weights)
    plain = _plain_terms(terms, frame)
    evaluated, encoder = _learn(frame, [term for term in terms if term not in plain], weights)
    spec = encoder.spec
    groups: dict[str, list[str]] = {}
    places, width = [], 0
    for term in terms:
        if term in plain:
            names = [plain[term]]
            places.append(width)
        else:
            names = [encoder.names[i] for i in spec.term_indices[term]]
        groups[written(term)] = names
        width += len(names)
    encoder = replace(encoder, plain=tuple(plain.values()), places=tuple(places))
    X = encoder.joined(evaluated, frame)
    schema = Schema.grouped(groups, encoder, learns=any(spec.transform_state.values()))
    refuse_nonfinite(X, schema)
    return X, schema, y, written(response)


def formula_levels(frame: pd.DataFrame, formula: str) -> frames.Levels:
    """The levels of each categorical factor of a formula."""
    return _factor_levels(read_formula(frame, formula)[1].encoder.spec)


def _factor_levels(spec: Any) -> frames.Levels:
    return {
        factor: tuple(state["categories"])
        for factor, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }


def _plain_terms(terms: list[Any], frame: pd.DataFrame) -> dict[Any, str]:
    """The terms that are a numeric column as it is, each with that column's name."""
    dtypes = zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
    numeric = {name for name, dtype in dtypes if dtype.kind in "fiub"}
    single = {term: term.factors[0] for term in terms if len(term.factors) == 1}
    plain = {term: f.expr for term, f in single.items() if is_bare(f) and f.expr in numeric}
    for name in plain.values():
        misreads.refuse_unnamed(name)
    return plain


def _response(frame: pd.DataFrame, term: Any, weights: Floats | None) -> Floats:
    name = written(term)
    used = frames.select(frame, variables_of(term.factors, frame.columns), "The formula")
    # A bare response must be numbers; an expression may compare text, as in I(status == 'dead').
    numeric = frozenset(label for label in used if label == name or not _is_label(used[label]))
    for label in used:
        if label not in numeric and misreads.is_text(used[label]):
            misreads.refuse_bad_text(used[label], label)
    if not all(map(is_bare, term.factors)):
        _refuse_rounding(used)
    levels = {
        label: frames.declared_levels(column)
        for label, column in used.items()
        if label not in numeric and frames.is_category(column.dtype)
    }
    y, _ = _train([term], {}, _prepare(used, numeric, levels, predictor=False), weights)
    if y.shape[1] != 1:
        raise ValueError(f"The response {name!r} gives {y.shape[1]} columns. It must give one.")
    refuse_nonfinite_vector(y[:, 0], f"The response {name!r}")
    return y[:, 0]


def _is_label(column: pd.Series) -> bool:
    return frames.is_category(column.dtype) or misreads.is_text(column)


def _learn(
    frame: pd.DataFrame, terms: list[Any], weights: Floats | None
) -> tuple[Floats, FormulaEncoder]:
    """The columns of some terms, and the way to make them again."""
    whole, factors = frame.attrs.get(frames.WHOLE_LEVELS), factors_of(terms)
    variables = variables_of(factors, frame.columns)
    frame = frames.select(frame, variables, "The formula")
    bare = {factor.expr for factor in factors if is_bare(factor)}
    implicit = variables_of((f for f in factors if not f.expr.startswith("C(")), frame.columns)
    in_code = variables_of((f for f in factors if not is_bare(f)), frame.columns)
    _refuse_rounding(frame[[name for name in implicit if name in in_code]])
    levels: frames.Levels = {}
    for name in implicit:
        misreads.refuse_unnamed(name)
        column = frame[name]
        if whole is None and misreads.is_text(column):
            misreads.refuse_bad_text(column, name)
            if name in bare:
                misreads.refuse_identifier(column, name)
        if name in bare and _is_label(column):
            levels[name] = (whole or {}).get(name) or frames.category_levels(column, name)
    numeric = frozenset(
        name
        for name, column in frame.items()
        if (frames.is_numeric(column) and (name in implicit or not _is_rounded(column)))
        or (name in bare and name not in levels)
    )
    # Indicators come in sorted order, but code such as g > 'low' sees the declared one.
    known = {**levels, **(whole or {})}
    for name in in_code:
        if frames.is_category(frame[name].dtype):
            declared = frames.declared_levels(frame[name])
            kept = set(levels.get(name, declared))
            levels[name] = tuple(level for level in declared if level in kept)
    data = _prepare(frame, numeric, levels)
    frames.refuse_large_design(len(data), _width(terms, known, data))
    X, spec = _train(terms, known, data, weights)
    for factor in _factor_levels(spec):
        if factor not in bare and "checked" not in spec.encoder_state[factor][1]:
            text = written(factor)
            raise ValueError(f"The term {text!r} gives text. For categories, write C({text}).")
    for factor in factors:
        if not is_row_wise(factor):
            _refuse_row_mixing(factor, spec, data)
    names = tuple(map(written, spec.column_names))
    return X, FormulaEncoder(spec, names, tuple(variables), numeric, levels)


def _is_rounded(column: pd.Series) -> bool:
    """Whether a column holds whole numbers that float64 would change."""
    if pd.api.types.infer_dtype(column) != "integer":
        return False
    values = column.dropna()
    large = values[values.astype(np.float64).abs() >= 2.0**53]
    return any(float(value) != int(value) for value in large.tolist())


def _refuse_rounding(frame: pd.DataFrame) -> None:
    for name, column in frame.items():
        if _is_rounded(column):
            raise ValueError(
                f"Column {name!r} holds whole numbers beyond 2**53, which a formula's arithmetic "
                "would round. Subtract an offset, or convert it to float if rounding does no harm. "
                "If they are labels, read them only inside C()."
            )


def _width(terms: list[Any], levels: frames.Levels, data: pd.DataFrame) -> int:
    """The number of columns that the terms make, without writing out indicators or products."""
    factors = factors_of(terms)
    widths = {f: len(levels.get(f.expr, [0])) for f in factors if is_bare(f)}
    if coded := [Term([f]) for f in factors if not is_bare(f)]:
        spec = _materialised(_spec(coded, levels).update(output="sparse"), data).model_spec
        widths |= {term.factors[0]: len(spec.term_indices[term]) for term in coded}
    return sum(math.prod(widths[factor] for factor in term.factors) for term in terms)


def _train(
    terms: list[Any], levels: frames.Levels, data: pd.DataFrame, weights: Floats | None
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


def _spec(terms: list[Any], levels: frames.Levels) -> Any:
    state = {
        factor: (Factor.Kind.CATEGORICAL, {"categories": list(known)})
        for factor, known in levels.items()
    }
    return ModelSpec(
        formula=SimpleFormula(terms),
        ensure_full_rank=False,
        na_action="ignore",
        output="numpy",
        encoder_state=state,
    )


def _prepare(
    frame: pd.DataFrame, numeric: frozenset[str], levels: frames.Levels, predictor: bool = True
) -> pd.DataFrame:
    """The columns in the types that training fixed, with nothing missing."""
    columns = {}
    for name, column in frame.items():
        if name in levels:
            codes = frames.level_codes(column, levels[name], name)
            columns[name] = pd.Categorical.from_codes(codes, list(levels[name]), ordered=True)
        elif name in numeric and frames.is_boolean(column):
            columns[name] = column.to_numpy(dtype=bool)
        elif name in numeric:
            columns[name] = frames.numbers(column, name, predictor=predictor)
            refuse_nonfinite_vector(columns[name], f"Column {name!r}")
        elif column.isna().any():
            raise bad_entry(f"Column {name!r}", int(column.isna().argmax()))
        else:
            columns[name] = column.array
    return pd.DataFrame(columns, index=range(len(frame)))


def _evaluate(spec: Any, data: pd.DataFrame, counts: Floats | None = None) -> tuple[Floats, Any]:
    matrix = _materialised(spec, data, counts)
    return as_floats(np.asarray(matrix), "A term of the formula"), matrix.model_spec


def _materialised(spec: Any, data: pd.DataFrame, counts: Floats | None = None) -> Any:
    try:
        # The log of a negative number is reported afterwards, with its term and row.
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(data, context=context(data, counts))
    except FormulaicError as error:
        raise ValueError(f"The formula cannot be evaluated: {written(error)}") from error
    except (TypeError, ValueError) as error:
        # SciPy refuses a sparse column of text with a ValueError about its dtype.
        if isinstance(error, ValueError) and "dtype" not in str(error):
            raise
        raise ValueError(
            "A term of the formula does not give numbers. If it gives labels, wrap it in C()."
        ) from error


def _refuse_row_mixing(factor: Any, trained: Any, data: pd.DataFrame) -> None:
    """Refuse a factor such as I(x - x.min()), which `predict` would take from the new rows."""
    spec = trained.update(formula=SimpleFormula([Term([factor])]), structure=None)
    X, spec = _evaluate(spec, data)
    if not np.isfinite(X).all():
        return  # The design is refused for that, with the row.
    read = data[variables_of([factor], data.columns)].select_dtypes("number")
    ranked = np.column_stack([X @ np.arange(1, X.shape[1] + 1), read.to_numpy(dtype=np.float64)])
    spread = np.linspace(0, len(X) - 1, PROBED_ROWS, dtype=np.intp)
    allowed = ROW_TOLERANCE * np.abs(X).max(axis=0)
    for row in np.unique([*ranked.argmin(axis=0), *ranked.argmax(axis=0), *spread]):
        try:
            alone = _evaluate(spec, data.iloc[[row]].reset_index(drop=True))[0]
        except ValueError:
            alone = np.full_like(X[:1], np.nan)
        if not (np.abs(alone - X[row]) <= allowed).all():
            raise ValueError(
                f"The term {written(factor)!r} depends on the other rows, so it would mean "
                "something else at predict. Use center(x) or scale(x), which remember the "
                "training rows, once in a term; or compute the column beforehand."
            )
