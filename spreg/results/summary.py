"""Reports that read well both in a terminal and in a notebook."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spreg.arrays import Ints
from spreg.results.record import Record
from spreg.store.pickling import storable
from spreg.terms.adaptive import AdaptiveL1
from spreg.terms.balls import L1Ball
from spreg.terms.linear import LinearEq
from spreg.terms.penalties import L1
from spreg.terms.protocol import ConcavePenalty, Constraint, Penalty

MOST_ROWS = 25
UNLIKE_SCALES = 100.0


@storable
@dataclass(frozen=True, repr=False)
class Summary:
    """Titled sections, each of text or a table. Print it, or leave it as a cell's value."""

    sections: tuple[tuple[str, str | pd.DataFrame], ...]

    def __repr__(self) -> str:
        blocks = []
        for title, body in self.sections:
            text = body if isinstance(body, str) else _plain(body).to_string(float_format=_number)
            blocks.append("\n".join([title, *(f"  {line}" for line in text.splitlines())]))
        return "\n\n".join(blocks)

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _repr_html_(self) -> str:
        blocks = []
        for title, body in self.sections:
            if isinstance(body, str):
                shown = f'<pre style="white-space: pre-wrap">{escape(body)}</pre>'
            else:
                shown = _plain(body).to_html(float_format=_number, border=0)
            blocks.append(f"<p><strong>{escape(title)}</strong></p>{shown}")
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


def summarise(fit: Any, record: Record) -> Summary:
    table = fit.table()
    title = f"Coefficients: {len(table)} of {len(fit.coef)} non-zero"
    if len(table) > MOST_ROWS:
        size = table.get("standardized", table["coef"]).abs().to_numpy()
        table = table.iloc[np.sort(np.argsort(-size)[:MOST_ROWS])]
        title += f" (the {MOST_ROWS} largest; all are in table())"
    figures = [f"objective {fit.objective:.6g}", f"{fit.n_samples} rows", f"solver {fit.solver}"]
    if fit.loss is not None and fit.loss.spherical and fit.loss.degree == 1:
        figures.insert(1, f"sigma {fit.sigma:.6g}")
    if fit.coordinates.fit_intercept:
        figures.insert(0, f"intercept {fit.intercept:.6g}")
    figures += ["standardised columns"] * fit.coordinates.standardize
    sections = [("Model", str(fit.model)), ("Fit", ", ".join(figures))]
    sections.append((title, table if len(table) else "none"))
    if fit.model.constraints:
        sections.append(
            ("Constraints", "\n".join(_constraint(fit, c) for c in fit.model.constraints))
        )
    sections.append(("Certificate", _verdict(fit)))
    if notes := _notes(fit, record):
        sections.append(("Notes", "\n".join(notes)))
    return Summary(tuple(sections))


def _verdict(fit: Any) -> str:
    lines = repr(fit.certificate).removeprefix("Certificate: ").splitlines()
    return "\n".join(line.strip() for line in lines)


def _constraint(fit: Any, term: Constraint) -> str:
    head = f"{term.name} ({term})"
    try:
        dual = fit.dual(term)
    except ValueError:
        return f"{head}: multipliers not kept"
    parts = dual if isinstance(dual, list) else [dual]
    values = np.concatenate([np.ravel(np.asarray(part, dtype=object)) for part in parts])
    values = np.concatenate([np.ravel(value) for value in values]).astype(float)
    labels = [str(i) for i in range(len(values))]
    if term.dual_by_column:
        names = fit.names
        columns = [names[j] for j in fit.coordinates.schema.positions(term.on, term.name)]
        sides = ["lower ", "upper "] if np.ndim(dual) == 2 else [""]
        labels = [side + name for side in sides for name in columns]
    active = np.flatnonzero(np.abs(values) > 1e-10 * np.abs(values).max(initial=0.0))
    if not active.size:
        return f"{head}: inactive, multiplier 0"
    if len(values) == 1:
        return f"{head}: active, multiplier {values[0]:.6g}"
    largest = active[np.argsort(-np.abs(values[active]))[:4]]
    listed = ", ".join(f"{labels[i]}: {values[i]:.4g}" for i in largest)
    return f"{head}: {active.size} active, multipliers {listed}{', ...' * (active.size > 4)}"


def _notes(fit: Any, record: Record) -> list[str]:
    notes = []
    if fit.unique is False:
        notes.append(
            "The coefficients are not unique, or within rounding of that: duplicated or dependent "
            "columns let others reach the same objective."
        )
    if fit.sigma == 0 and fit.coef.any():
        notes.append("The fit interpolates: the residuals are 0, so they say nothing of the noise.")
    if record.layout.concave and record.kind != "stationary":
        notes.append(
            "Reweighting stopped early, as asked: the certificate is for the last weighted problem."
        )
    if fit.certificate.local_minimum is False:
        notes.append("The second-order test does not show a strict local minimum here.")
    for owner, term in enumerate(record.layout.terms):
        if isinstance(term, L1) and _is_constant(term, record.where(owner), fit, record):
            notes.append(
                "The L1 penalty is constant on the feasible set, since the constraints fix the "
                "signs and the sum: its strength has no effect on the coefficients."
            )
    return notes + _unlike_scales(fit, record)


def _unlike_scales(fit: Any, record: Record) -> list[str]:
    """A note if one penalty compares columns whose scales, over their weights, differ widely."""
    norms = fit.coordinates.norms
    if norms is None or fit.coordinates.standardize:
        return []
    for owner, term in enumerate(record.layout.terms):
        if isinstance(term, Penalty | ConcavePenalty | L1Ball) and not isinstance(term, AdaptiveL1):
            columns = np.arange(len(norms))[record.where(owner)]
            weights = term.finite_weights if isinstance(term, L1) else 1.0
            scales = norms[columns] / np.where(weights > 0, weights, np.inf)
            columns, scales = columns[scales > 0], scales[scales > 0]
            if scales.size and (ratio := scales.max() / scales.min()) >= UNLIKE_SCALES:
                large, small = (fit.names[columns[i]] for i in (scales.argmax(), scales.argmin()))
                return [
                    f"The scale of {large!r} is {ratio:,.0f} times that of {small!r}, so "
                    f"{term.name} shrinks the second far harder. If their units are arbitrary, "
                    "pass standardize=True."
                ]
    return []


def _is_constant(term: L1, where: Ints | slice, fit: Any, record: Record) -> bool:
    """Whether bounds make the ℓ1 norm linear, and equality constraints fix that linear form."""
    layout, p = record.layout, len(fit.coef)
    weights, signs, rows = np.zeros(p), np.zeros(p), []
    weights[where] = term.finite_weights
    for _, share in layout.shares:
        signs[share.flat(share.lower) >= 0], signs[share.flat(share.upper) <= 0] = 1, -1
    for owner, other in enumerate(layout.terms):
        if isinstance(other, LinearEq) and other.A.shape[0] * p <= 1e7:
            rows.append(np.zeros((other.A.shape[0], p)))
            rows[-1][:, record.where(owner)] = sparse.csr_array(other.A).toarray()
    if not rows or not weights.any() or (weights * (signs == 0)).any():
        return False
    form, A = weights * signs * fit.coordinates.scale, np.vstack(rows)
    return bool(np.allclose(A.T @ np.linalg.lstsq(A.T, form)[0], form, atol=1e-10 * weights.max()))


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename_axis(None)


def _number(value: float) -> str:
    return f"{value:.6g}"
