"""The text of a formula: its terms, and the columns that they read.

In the code of a parsed term, a name in backticks is spelt by its `alias`, and a column that
arithmetic reads is wrapped in `AS_NUMBER`. `written` gives the user's spelling back.
"""

import ast
import builtins
import keyword
import re
from collections.abc import Iterable, Iterator
from typing import Any
from unicodedata import is_normalized

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS

AS_NUMBER = "_spreg_number"
WRAPPED = re.compile(rf"{AS_NUMBER}\(([^()]+)\)")
ALIAS = re.compile(r"_spreg_x([0-9a-f]*)_")
NAME_OR_STRING = re.compile(r"""`([^`]*)`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
LOGICAL = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Invert)
# Once trained, these give each row a value that no other row affects, as NumPy's ufuncs do.
ROW_WISE = {AS_NUMBER, "C", "I", "bs", "cc", "cr", "cs", "poly", "center", "scale", "standardize"}


def alias(name: str) -> str:
    """An identifier for a column. formulaic's own would be the same for `CD4+` and `CD4-`."""
    # Python reads the micro sign in an identifier as a Greek mu.
    if name.isidentifier() and is_normalized("NFKC", name) and not keyword.iskeyword(name):
        return name
    return f"_spreg_x{name.encode().hex()}_"


def _column(identifier: str) -> str:
    found = ALIAS.fullmatch(identifier)
    return bytes.fromhex(found[1]).decode() if found else identifier


def written(code: object) -> str:
    """A term, a column of the design or a message, in the formula's own spelling."""
    text = WRAPPED.sub(r"\1", str(code))
    return ALIAS.sub(lambda found: f"`{_column(found[0])}`", text)


def parse(formula: str, columns: pd.Index) -> tuple[Any, list[Any]]:
    """The response's term, and the predictors' terms without the intercept."""
    response, outline = _sides(formula, ["."])
    if all(term.degree for term in outline):
        raise ValueError(
            f"The formula {formula!r} removes the intercept. Leave out '- 1' or '+ 0' and pass "
            "fit_intercept=False."
        )
    # The dot stands for the columns that the response does not read.
    others = columns.drop(variables_of(response.factors, columns), errors="ignore").tolist()
    terms = [term for term in _sides(formula, others)[1] if term.degree]
    if not terms:
        raise ValueError(f"The formula {formula!r} has no predictor. Add one.")
    for term in (response, *terms):
        if term.degree < len(term.factors):
            raise ValueError(
                f"The term {written(term)!r} has a number as a factor. To scale a column, write "
                "I(2 * x); if the number is a column's name, put it in backticks."
            )
        for factor in term.factors:
            if not is_bare(factor) and not variables_of([factor], columns):
                raise ValueError(f"The term {written(factor)!r} reads no column. Remove it.")
        if term is not response and set(response.factors) <= set(term.factors):
            raise ValueError(
                f"The formula {formula!r} has its response among the predictors, in the term "
                f"{written(term)!r}. Remove that term."
            )
    return response, terms


def _sides(formula: str, dot: list[str]) -> tuple[Any, list[Any]]:
    text = NAME_OR_STRING.sub(lambda m: m[0] if m[1] is None else alias(m[1]), formula)
    # A name such as class can be taken from the dot with or without its backticks.
    quoted = set(NAME_OR_STRING.findall(formula))
    available = [n if n.isidentifier() and n not in quoted else alias(n) for n in dot]
    context = {
        "__formulaic_variables_available__": available,
        "__formulaic_variables_used_lhs__": [],
    }
    try:
        parsed = Formula.from_spec(text, parser=DefaultFormulaParser(), context=context)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {formula!r} cannot be read: {written(error)}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula)) or len(left) != 1:
        raise ValueError(f"Write the formula {formula!r} as 'y ~ a + b', with one response.")
    return _term(left[0]), [_term(term) for term in right]


def _term(term: Any) -> Any:
    if all(is_bare(factor) and not ALIAS.match(factor.expr) for factor in term.factors):
        return term
    return Term(map(_factor, term.factors))


def _factor(factor: Any) -> Any:
    if is_bare(factor):
        return Factor(_column(factor.expr), eval_method="lookup")
    if factor.eval_method is Factor.EvalMethod.PYTHON:
        code = _Arithmetic().visit(ast.parse(factor.expr, mode="eval"))
        return Factor(ast.unparse(code), eval_method="python")
    return factor


class _Arithmetic(ast.NodeTransformer):
    """Wraps the names in arithmetic, where NumPy would take True + True for True."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not isinstance(node.op, LOGICAL):
            node.left, node.right = _as_number(node.left), _as_number(node.right)
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, LOGICAL):
            node.operand = _as_number(node.operand)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_ufunc(node.func):
            node.args = [_as_number(argument) for argument in node.args]
        return self.generic_visit(node)


def _as_number(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(AS_NUMBER), [node], []) if isinstance(node, ast.Name) else node


def _is_ufunc(function: ast.expr) -> bool:
    match function:
        case ast.Name(id=name):
            return isinstance(TRANSFORMS.get(name), np.ufunc)
        case ast.Attribute(value=ast.Name(id="np"), attr=name):
            found = vars(np).get(name)
            return isinstance(found, np.ufunc) and found.signature is None
    return False


def is_row_wise(factor: Any) -> bool:
    """Whether a factor's text shows that no row's value depends on another row."""
    if is_bare(factor):
        return True
    calls = []
    for node in ast.walk(ast.parse(factor.expr)):
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in ROW_WISE:
                calls += [] if name == AS_NUMBER else [ast.dump(node)]
            case ast.Call(func=function) if _is_ufunc(function):
                pass
            case ast.Attribute(value=ast.Name(id="np" | "contr")):
                pass
            case ast.Call() | ast.Attribute() | ast.Subscript() | ast.MatMult():
                return False
            case ast.comprehension() | ast.Starred() | ast.In() | ast.NotIn():
                return False
    # Of two equal calls in one factor, formulaic lets only one remember the training rows.
    return len(set(calls)) == len(calls)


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
    nodes = list(ast.walk(ast.parse(code)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                yield name
            case ast.Name(id=name) if node not in called:
                if name in columns or not (name in TRANSFORMS or hasattr(builtins, name)):
                    yield _column(name)
