"""Checks for the authors of new terms."""

from collections.abc import Sequence
from typing import Any

from spreg.scalars import count
from spreg.terms.base import Term
from spreg.terms.protocol import ConcavePenalty, Loss
from spreg.testing import forms, methods
from spreg.testing.report import Examiner, TermReport
from spreg.testing.specimen import Specimen, fixed_columns

__all__ = ["TermReport", "check_term"]

# Three columns give a counter-example that can be read; more show what three would hide.
WIDTHS = (3, 8)


def check_term(
    term: Term,
    columns: int | Sequence[str] | None = None,
    *,
    y: Any = None,
    trials: int = 3,
    random_state: Any = 0,
) -> TermReport:
    """Check a term's convexity, and each optional method and trait against its definition.

    The points are random, of sizes from 0.02 to 40, so a pass is evidence and not proof. Only the
    options of this one term are tried: check each setting that takes a different branch.

    Args:
        term: A loss, penalty, constraint or concave penalty, with no free Param.
        columns: The number of columns, or their names. The default is what the term's arguments
            imply, or else 3 and then 8.
        y: A short response for a loss. The default is real numbers for a loss of the residuals,
            and 0s and 1s for any other.
        trials: How many points of each size to try.
        random_state: The seed of the points.

    Returns:
        A report whose `checked` names what was checked.

    Raises:
        AssertionError: A check failed. The message shows a small counter-example.
    """
    if not isinstance(term, Term):
        hint = f" Call it first: {term.__name__}(...)." if hasattr(term, "__name__") else ""
        raise TypeError(f"check_term takes one spreg term, not {type(term).__name__}.{hint}")
    exam = Examiner(term, count("trials", trials), random_state)
    if columns is None:
        columns = 1 if isinstance(term, Loss) else fixed_columns(term)
    for width in WIDTHS if columns is None else [columns]:
        _examine(exam, Specimen(term, width, y))
    return exam.report


def _examine(exam: Examiner, specimen: Specimen) -> None:
    if isinstance(specimen.term, ConcavePenalty):
        methods.check_concave(exam, specimen)
        forms.check_concave_form(exam, specimen)
    elif isinstance(specimen.term, Loss):
        specimen.term.check_response(specimen.sample.y)
        methods.check_convexity(exam, specimen)
        methods.check_loss(exam, specimen)
        forms.check_loss_form(exam, specimen)
    else:
        methods.check_convexity(exam, specimen)
        methods.check_supplied(exam, specimen)
        forms.check_convex_forms(exam, specimen)
