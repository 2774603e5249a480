"""How alike the columns are: in pairs, and in sets of a given size."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from spreg.arrays import Ints
from spreg.diagnostics.design import BLOCK_ENTRIES, Design, Options, prepare
from spreg.diagnostics.figures import ROUNDING, Figure
from spreg.scalars import count, number
from spreg.store.pickling import storable

# Looking at every pair of columns takes time p².
MAX_COLUMNS = 50_000
MAX_SUBSETS = 200_000
NEAR_DUPLICATE = 0.95


@storable
class Nearest(NamedTuple):
    """A column, and the other column that is most like it."""

    column: str
    other: str
    correlation: float


@storable
@dataclass(frozen=True)
class Coherence:
    """The most alike pairs of columns.

    Attributes:
        coherence: The largest absolute correlation between two columns.
        pair: Their names, or None if fewer than two columns vary.
        near_duplicates: (name, name, correlation) for pairs at or past the threshold, most alike
            first, up to `max_pairs` of them.
        count: The number of such pairs, listed or not.
        constant: The columns that have no correlation, because they are 0 after any centring.
    """

    coherence: Figure
    pair: tuple[str, str] | None
    near_duplicates: list[tuple[str, str, float]]
    count: int
    constant: list[str]


@storable
@dataclass(frozen=True)
class SparseEigenvalues:
    """The extreme eigenvalues over all m × m principal submatrices of G."""

    smallest: Figure
    largest: Figure


def coherence(
    X: Any,
    threshold: float = NEAR_DUPLICATE,
    max_pairs: int = 100,
    max_columns: int = MAX_COLUMNS,
    **options: Unpack[Options],
) -> Coherence:
    """The exact coherence, max |G_ij|/√(G_ii·G_jj) over i ≠ j, and the near-duplicate columns.

    Args:
        X: The design.
        threshold: The absolute correlation from which two columns are near-duplicates.
        max_pairs: How many of those to list.
        max_columns: A wider design is refused, since time grows as p². Memory does not.
        **options: See `prepare`.
    """
    design = prepare(X, **options)
    cutoff = number("threshold", threshold, 0, 1, "(]") * (1 - ROUNDING)
    max_pairs = count("max_pairs", max_pairs)
    if design.p > count("max_columns", max_columns):
        raise ValueError(
            f"Coherence compares every pair of the {design.p:,} columns, and the limit is "
            f"{max_columns:,}. Pass fewer columns, or raise max_columns and wait."
        )
    inverse = np.divide(1, design.norms, out=np.zeros(design.p), where=design.norms > 0)
    varying = np.flatnonzero(inverse)
    top: list[tuple[int, int, float]] = []
    total = 0
    for rows, block in design.gram_rows(varying[:-1]):
        block = block[:, rows[0] :]
        block *= inverse[rows[0] :]
        block *= inverse[rows, None]
        sizes = np.abs(block)
        sizes[(np.arange(rows[0], design.p) <= rows[:, None]) | (inverse[rows[0] :] == 0)] = -1
        cells = np.flatnonzero(sizes >= cutoff)
        total += cells.size
        cells = cells if cells.size else np.array([sizes.argmax()])
        cells = cells[np.argsort(-sizes.ravel()[cells], kind="stable")[:max_pairs]]
        i, j = np.unravel_index(cells, sizes.shape)
        top += zip(rows[i], rows[0] + j, np.clip(block[i, j], -1, 1).tolist(), strict=True)
        top = sorted(top, key=lambda pair: -abs(pair[2]))[:max_pairs]
    names = design.schema.names
    pairs = [(names[i], names[j], value) for i, j, value in top]
    return Coherence(
        Figure.exact("coherence", abs(pairs[0][2]) if pairs else 0),
        pairs[0][:2] if pairs else None,
        pairs[:total],
        total,
        design.names(np.flatnonzero(inverse == 0)),
    )


def nearest_columns(design: Design, columns: Ints) -> list[Nearest]:
    """The nearest other column to each of these, the most alike first. Constants have none."""
    varies, names, found = design.norms > 0, design.schema.names, []
    if varies.sum() < 2:
        return []
    for rows, block in design.gram_rows(columns[varies[columns]]):
        block /= np.outer(design.norms[rows], np.where(varies, design.norms, 1))
        sizes = np.where(varies, np.abs(block), -1)
        sizes[np.arange(rows.size), rows] = -1
        for i, j, row in zip(rows, sizes.argmax(axis=1), block, strict=True):
            found.append(Nearest(names[i], names[j], float(np.clip(row[j], -1, 1))))
    return sorted(found, key=lambda pair: -abs(pair.correlation))


def sparse_eigenvalues(
    X: Any, m: int, max_subsets: int = MAX_SUBSETS, **options: Unpack[Options]
) -> SparseEigenvalues:
    """rho_min(m) and rho_max(m): the extremes of d'Gd/‖d‖² over d with m non-zeros.

    If rho_min(m) exceeds the concavity of SCAD or MCP, no two stationary points have m or fewer
    columns between them.

    Args:
        X: The design.
        m: The number of columns.
        max_subsets: The limit for exact enumeration; a subset of more than 10 columns counts as
            (m/10)³ subsets. Past it come brackets: a greedy search gives the inner ends, and
            the spectrum of G and Gershgorin's discs (up to 50,000 columns) give the outer ends.
        **options: See `prepare`.
    """
    design = prepare(X, **options)
    m, max_subsets = count("m", m, 1, design.p), count("max_subsets", max_subsets, 0)
    if m == 1:
        low, high = inner = design.norms.min() ** 2, design.norms.max() ** 2
    elif math.comb(design.p, m) * max(m, 10) ** 3 <= 1000 * max_subsets:
        low, high = inner = _enumerate(design, m)
    else:
        (low, high), starts = _outer_bounds(design, m)
        least = 0.0 if m > design.max_rank else _greedy(design, m, starts[0], -1)
        inner = least, _greedy(design, m, starts[1], 1)
    zero = 1e-15 * m * inner[1]
    return SparseEigenvalues(
        Figure.between(f"smallest {m}-sparse eigenvalue", low, inner[0], zero),
        Figure.between(f"largest {m}-sparse eigenvalue", inner[1], high, zero),
    )


def _enumerate(design: Design, m: int) -> tuple[float, float]:
    gram = design.gram(np.arange(design.p))
    subsets = itertools.combinations(range(design.p), m)
    low, high = math.inf, 0.0
    while batch := list(itertools.islice(subsets, max(1, BLOCK_ENTRIES // m**2))):
        chosen = np.array(batch)
        values = np.linalg.eigvalsh(gram[chosen[:, :, None], chosen[:, None, :]])
        low, high = min(low, values.min()), max(high, values.max())
    return low, high


def _outer_bounds(design: Design, m: int) -> tuple[tuple[float, float], tuple[int, int]]:
    """Proved bounds on both eigenvalues, and for each the column most likely to attain it."""
    diagonal = design.norms**2
    low, high = design.spectrum
    high = min(high, np.sort(diagonal)[-m:].sum())
    radius = np.zeros(design.p)
    if design.p <= MAX_COLUMNS:
        for rows, block in design.gram_rows(np.arange(design.p)):
            block[np.arange(rows.size), rows] = 0
            sizes = np.abs(block, out=block)
            sizes.partition(1 - m, axis=1)
            radius[rows] = sizes[:, 1 - m :].sum(axis=1)
        low, high = max(low, (diagonal - radius).min()), min(high, (diagonal + radius).max())
    return (low, high), (int((diagonal - radius).argmin()), int((diagonal + radius).argmax()))


def _greedy(design: Design, m: int, start: int, side: int) -> float:
    """The greatest (side 1) or least (side −1) eigenvalue of a set grown to m columns."""
    chosen, diagonal = np.array([start]), design.norms**2
    while True:
        values, vectors = np.linalg.eigh(design.gram(chosen))
        end = -1 if side > 0 else 0
        if chosen.size == m:
            return float(values[end])
        direction = np.zeros(design.p)
        direction[chosen] = vectors[:, end]
        # Each column is judged by the 2 × 2 problem on it and the present eigenvector.
        link = design.score(design.times(direction))
        gain = side * diagonal / 2 + np.hypot((values[end] - diagonal) / 2, link)
        gain[chosen] = -np.inf
        more = min(1 + chosen.size // 8, m - chosen.size)
        chosen = np.append(chosen, np.argsort(-gain)[:more])
