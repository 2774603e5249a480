"""Reading a population covariance that the user states."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from spreg.arrays import Floats
from spreg.data.matrices import is_pandas
from spreg.data.schema import Schema


def stated_covariance(given: Any, schema: Schema) -> tuple[Floats, Floats | None]:
    """The variances, and the lower Cholesky factor; None if the columns are uncorrelated.

    Args:
        given: "identity", one variance for each column (which says that they are uncorrelated),
            or a p × p matrix. pandas objects are matched to a table's columns by name.
        schema: The columns.
    """
    if isinstance(given, str):
        if given != "identity":
            raise ValueError(f"covariance must be 'identity' or numbers, not {given!r}.")
        given = 1.0
    if np.ndim(given) < 2:
        variances = schema.per_column(given, None, "covariance", 0.0)
        if not (np.isfinite(variances) & (variances > 0)).all():
            raise ValueError("covariance needs a finite, positive variance for every column.")
        return variances, None
    matrix = _square(given, schema)
    lengths = np.sqrt(np.abs(matrix.diagonal()))
    factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
    if failed or (np.abs(matrix - matrix.T) > 1e-8 * np.outer(lengths, lengths)).any():
        raise ValueError(
            "covariance must be symmetric and positive definite. It is the population's: a "
            "sample covariance of these rows will not do."
        )
    return matrix.diagonal(), factor


def _square(given: Any, schema: Schema) -> Floats:
    p = schema.width
    if (shape := np.shape(given)) != (p, p):
        raise ValueError(f"covariance must be a {p} x {p} matrix, but its shape is {shape}.")
    if is_pandas(given, "DataFrame"):
        # Columns are matched by name below, and rows must follow them.
        if set(given.index) == set(given.columns):
            given = given.loc[given.columns]
        names = given.columns.map(str)
        if set(names) == set(schema.names):
            given = given.iloc[names.get_indexer(schema.names)]
        elif not schema.named:
            given = given.to_numpy()
    matrix: Any = schema.matrix(given, None, "covariance")
    return matrix.toarray() if sparse.issparse(matrix) else matrix
