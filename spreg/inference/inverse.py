"""Rows of a matrix M that nearly inverts the Gram matrix G of the standardised columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats, Ints
from spreg.data.checks import listing
from spreg.data.design import Design
from spreg.data.sample import Coordinates
from spreg.data.schema import Schema
from spreg.inference.contrasts import DEPENDENT
from spreg.inference.tiles import combined_columns
from spreg.solve.nodewise import LEAST_SIGMA, Node
from spreg.tuning.covariance import stated_covariance


@dataclass(frozen=True, eq=False)
class Inverse:
    """Some rows of M.

    Attributes:
        spread: For each row, the standard error in units of sigma / √n.
        bound: For each row, a bound on the size of the entries of MG - I.
        source: Where M comes from, in words.
        collinear: A note, by position, for each column that a few others span exactly.
    """

    rows: sparse.csr_array
    spread: Floats
    bound: Floats
    source: str
    collinear: dict[int, str]


def from_nodes(nodes: list[Node], columns: Ints, schema: Schema, scaled: bool) -> Inverse:
    """Row j is (1 at j, -c_j elsewhere) / t_j², for nodewise coefficients c_j."""
    lam, sigma, overlap = np.array([(node.lam, node.sigma, node.overlap) for node in nodes]).T
    # Only a collinear column, with no penalty, has no overlap with its residual.
    overlap = np.maximum(overlap, LEAST_SIGMA**3)
    data = np.concatenate([np.append(-node.coef, 1.0) for node in nodes])
    places = [np.append(node.support, j) for node, j in zip(nodes, columns, strict=True)]
    starts = np.cumsum([0, *map(len, places)])
    data /= np.repeat(overlap, np.diff(starts))
    rows = sparse.csr_array((data, np.concatenate(places), starts), (len(nodes), schema.width))
    level = lam * np.maximum(sigma, LEAST_SIGMA) if scaled else lam
    collinear = {
        int(j): collinear_note(_spanning(node), schema)
        for node, j in zip(nodes, columns, strict=True)
        if node.collinear
    }
    levels = " to ".join(f"{value:.4g}" for value in sorted({lam.min(), lam.max()}))
    source = f"nodewise {'scaled ' * scaled}Lassos at {levels}"
    return Inverse(rows.sorted_indices(), sigma / overlap, level / overlap, source, collinear)


def collinear_note(others: Ints, schema: Schema) -> str:
    return f"collinear with {listing([schema.names[k] for k in others])}"


def _spanning(node: Node) -> Ints:
    """The support, less the columns that only rounding has put in it."""
    sizes = np.abs(node.coef)
    return node.support[sizes > DEPENDENT * sizes.max()]


def from_covariance(
    covariance: Any, columns: Ints, design: Design, coordinates: Coordinates
) -> Inverse:
    """M is the inverse of the stated covariance of the rows of X."""
    scale, own = coordinates.scale, np.arange(len(columns))
    variances, factor = stated_covariance(covariance, coordinates.schema)
    if factor is None:
        diagonal = (scale**2 / variances)[columns]
        rows = sparse.csr_array((diagonal, (own, columns)), (len(columns), len(scale)))
    else:
        unit = np.zeros((len(scale), len(columns)))
        unit[columns, own] = 1.0
        solved = linalg.cho_solve((factor / scale[:, None], True), unit)
        diagonal, rows = solved[columns, own], sparse.csr_array(solved.T)
    bound = np.empty(len(columns))
    for part, images in combined_columns(rows, design):
        error = design.scores(images)
        error[np.arange(len(error)), columns[part]] -= 1.0
        bound[part] = np.abs(error).max(axis=1)
    return Inverse(rows, np.sqrt(diagonal), bound, "the stated covariance", {})
