"""One report on a fit and its design."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from spreg.diagnostics import findings, guarantees
from spreg.diagnostics.cone import EXACT_LIMIT
from spreg.diagnostics.correlation import Nearest, nearest_columns
from spreg.diagnostics.figures import Figure
from spreg.diagnostics.findings import Finding
from spreg.diagnostics.recovery import Irrepresentable, irrepresentable
from spreg.diagnostics.subject import Subject, design_of
from spreg.results.fit import Fit
from spreg.scalars import count, number
from spreg.store.pickling import storable

if TYPE_CHECKING:
    import pandas as pd

    from spreg.results.summary import Summary

# So many of the selected columns, the weightiest, are compared with all others.
MAX_COMPARED = 200
LINE_WIDTH = 96


@storable
@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What `report` found. Print it, tabulate it or pass it to `sp.plot`.

    Attributes:
        findings: For each topic, its `sentences` and `figures`.
        nearest: For each selected column (the 200 that add most to the predictions), the other
            column that is most like it; the most alike come first.
        irrepresentable: That condition, or None where it does not apply.
    """

    findings: dict[str, Finding]
    nearest: list[Nearest]
    irrepresentable: Irrepresentable | None

    def __getitem__(self, key: str | tuple[str, str]) -> Figure:
        """A figure by its name in `table`, or by (topic, name). A bare name takes the last."""
        figures: dict[Any, Figure] = {}
        for topic, figure in self._figures():
            figures[figure.name] = figures[topic, figure.name] = figure
        if key not in figures:
            names = ", ".join(name for name in figures if isinstance(name, str))
            raise KeyError(f"The report has no figure {key!r}. It has: {names}.")
        return figures[key]

    def table(self) -> "pd.DataFrame":
        """Every figure, by topic and name, with its `lower` and `upper` end and its `kind`."""
        import pandas as pd

        rows = [(topic, f.name, f.lower, f.upper, f.kind) for topic, f in self._figures()]
        table = pd.DataFrame(rows, columns=["topic", "figure", "lower", "upper", "kind"])
        return table.set_index(["topic", "figure"])

    def summary(self) -> "Summary":
        """Each topic in plain words, followed by its figures."""
        from spreg.results.summary import Summary

        sections = []
        for topic, (sentences, figures) in self.findings.items():
            lines = textwrap.wrap(" ".join(sentences), LINE_WIDTH, break_on_hyphens=False)
            sections.append((topic, "\n".join([*lines, *(f"- {figure}" for figure in figures)])))
        return Summary(tuple(sections))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _figures(self) -> list[tuple[str, Figure]]:
        return [(topic, f) for topic, found in self.findings.items() for f in found.figures]


def report(
    fit: Fit,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    sigma: float | None = None,
    truth: Any = None,
    exact_up_to: int = 6,
) -> Report:
    """Say in plain words how far a fit can be trusted on its design.

    It covers the selected columns, near-duplicates, uniqueness, sign recovery and error bounds.
    A topic whose theory does not cover the model says so. The square-root, scaled and constrained
    Lasso are judged as the Lasso that has the same solution.

    Args:
        fit: Any fit. Its `fit_intercept`, `standardize` and weights carry over.
        X: The data that was fitted, in any form, or a `Design` of it. Other data is refused.
        y: As in the fit.
        sample_weight: Needed only if it named a column of X.
        sigma: The standard deviation of the noise, if known. It adds the beta-min conditions, and
            replaces an estimate in deciding whether the error bounds apply.
        truth: The true coefficients, in a simulation. They add the actual errors, and replace
            the fitted support, which otherwise stands in for the true one.
        exact_up_to: See `compatibility`. The default is lower here, for speed.
    """
    if not isinstance(fit, Fit):
        raise TypeError(
            f"report takes a Fit, not {type(fit).__name__}. Pass model.fit(X, y), path[i] or a "
            "tuning's .fit."
        )
    sigma = None if sigma is None else number("sigma", sigma)
    exact_up_to = count("exact_up_to", exact_up_to, 0, EXACT_LIMIT)
    design = design_of(fit, X, y, sample_weight)
    coef = fit.coef if truth is None else design.coef(truth, "truth", any_model=True) / design.scale
    subject = Subject(fit, design, coef, truth is not None, sigma, exact_up_to)
    shares = np.abs(fit.coef * design.scale * design.norms)[fit.support]
    nearest = nearest_columns(design, fit.support[np.argsort(-shares)[:MAX_COMPARED]])
    condition, signs = _sign_recovery(subject)
    found = {
        "Fit": findings.selection(subject),
        "Columns": findings.likeness(subject, nearest),
        "Uniqueness": findings.uniqueness(subject),
        "Sign recovery": signs,
        "Error bounds": guarantees.error_bounds(subject),
    }
    if subject.known:
        found["Against the truth"] = findings.accuracy(subject)
    return Report(found, nearest, condition)


def _sign_recovery(subject: Subject) -> tuple[Irrepresentable | None, Finding]:
    if reason := guarantees.why_no_signs(subject):
        return None, Finding([reason])
    assert subject.method is not None
    condition = irrepresentable(subject.design, subject.coef)
    return condition, guarantees.signs(subject, subject.method, condition)
