"""The text of a formula: its terms, and the columns that they read."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS


def parse(formula: str, columns: pd.Index) -> tuple[Any, list[Any]]:
    """The response's term, and the predictors' terms without the intercept."""
    response, outline = _sides(formula, ["."], intercept=True)
    if all(term.degree for term in outline):
        raise ValueError(
            f"The formula {formula!r} removes the intercept. Leave out '- 1' or '+ 0' and pass "
            "fit_intercept=False."
        )
    # The dot stands for the columns that the response does not read.
    others = columns.drop(variables_of(response.factors, columns), errors="ignore").tolist()
    # formulaic takes a column called 1 for the intercept, and keeps only the first of the two.
    written = _sides(formula, others, intercept="1" not in others)[1]
    terms = [term for term in written if term.degree]
    if len(terms) < len(written) and "1" in others and ("." in outline or "`1`" in formula):
        raise ValueError(
            f"In the formula {formula!r}, the intercept hides the column '1'. Leave out '1 +': "
            "the intercept is set by fit_intercept=."
        )
    if not terms:
        raise ValueError(f"The formula {formula!r} has no predictor. Add one.")
    for term in terms:
        if set(response.factors) <= set(term.factors):
            raise ValueError(
                f"The formula {formula!r} has its response among the predictors, in the term "
                f"{str(term)!r}. Remove that term."
            )
    return response, terms


def _sides(formula: str, dot: list[str], intercept: bool) -> tuple[Any, list[Any]]:
    context = {"__formulaic_variables_available__": dot, "__formulaic_variables_used_lhs__": []}
    parser = DefaultFormulaParser(include_intercept=intercept)
    try:
        parsed = Formula(formula, _parser=parser, _context=context)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {formula!r} cannot be read: {error}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula)) or len(left) != 1:
        raise ValueError(f"Write the formula {formula!r} as 'y ~ a + b', with one response.")
    return left[0], list(right)


def factors_of(terms: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(factor for term in terms for factor in term.factors))


def is_bare(factor: Any) -> bool:
    """Whether a factor is just a column's name."""
    return factor.eval_method is Factor.EvalMethod.LOOKUP


def variables_of(factors: Iterable[Any], columns: pd.Index) -> list[str]:
    """The columns that the factors read."""
    names: list[str] = []
    for factor in factors:
        if is_bare(factor):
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
