"""Every accepted form of `cv`, as pairs of training and test rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from spreg.arrays import Ints
from spreg.data.dataset import Dataset
from spreg.data.matrices import is_pandas, is_table
from spreg.scalars import count

Split = tuple[Ints, Ints]


def splits_of(
    cv: Any, data: Dataset, groups: Any, stratified: bool, random_state: Any
) -> list[Split]:
    """Checked row positions, from a number of folds, a splitter, pairs of rows, or fold ids."""
    n = len(data.y)
    groups = None if groups is None else _labels("groups", groups, n)
    if isinstance(cv, Integral):
        pairs = _shuffled(count("cv", cv, 2), data, groups, stratified, random_state)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(
            "cv must be a number of folds, a scikit-learn splitter, (train, test) pairs or one "
            f"fold id for each row; not {cv!r}."
        )
    elif hasattr(cv, "get_n_splits") or not isinstance(cv, Iterable):
        pairs = list(cv.split(np.empty((n, 1)), data.y, groups))
    elif groups is not None:
        raise ValueError("groups has no effect on folds that are given outright. Leave it out.")
    else:
        pairs = list(cv)
        if pairs and not isinstance(pairs[0], tuple | list | np.ndarray):
            ids = _labels("cv", pairs, n)
            # As in scikit-learn's PredefinedSplit, -1 marks rows that only train.
            tested = np.array([label != -1 for label in pairs])
            pairs = [(ids != fold, ids == fold) for fold in np.unique(ids[tested])]
    if not pairs:
        raise ValueError("cv holds no folds. If it is a generator, it may have been used up.")
    return [_checked(fold, pair, n) for fold, pair in enumerate(pairs)]


def weighted_rows(data: Dataset) -> Ints:
    """The positions of the rows of positive weight."""
    return np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)


def named_groups(X: Any, y: Any, sample_weight: Any, name: str) -> tuple[Any, Any]:
    """The table, without the named column unless another argument reads it; and that column."""
    if not is_table(X):
        raise TypeError(
            f"groups is the text {name!r}, but X is not a table. Pass one label for each row."
        )
    from spreg.data import frames

    frame = frames.as_frame(X)
    column = frames.select(frame, [name], "groups").iloc[:, 0]
    rest = frame.drop(columns=[column.name])
    needed = [given for given in (y, sample_weight) if isinstance(given, str)]
    if isinstance(y, str) and "~" in y:
        from spreg.data.formula_syntax import factors_of, parse, variables_of

        response, terms = parse(y, rest.columns.map(str))
        needed += variables_of(factors_of([response, *terms]), frame.columns.map(str))
    return frame if name in needed else rest, column


def refuse_misaligned(X: Any, **labels: Any) -> None:
    for name, given in labels.items():
        if (
            is_pandas(given, "Series")
            and is_pandas(X, "DataFrame")
            and not given.index.equals(X.index)
        ):
            raise ValueError(
                f"The indexes of X and {name} differ, so their rows may not match. Align them, or "
                f"pass {name}.to_numpy() to match rows by position."
            )


def _shuffled(
    folds: int, data: Dataset, groups: Ints | None, stratified: bool, random_state: Any
) -> list[Any]:
    from sklearn import model_selection as splitters

    rows = weighted_rows(data)
    y, groups = data.y[rows], None if groups is None else groups[rows]
    available = len(rows) if groups is None else len(np.unique(groups))
    if folds > available:
        what = "rows" if groups is None else "groups"
        raise ValueError(f"cv asks for {folds} folds of only {available} {what}. Use fewer folds.")
    # Proportions are no classes, and scikit-learn needs a class with a row for every fold.
    if stratified:
        stratified = bool(np.isin(y, (0, 1)).all() and max(y.sum(), (1 - y).sum()) >= folds)
    if groups is None:
        kind = splitters.StratifiedKFold if stratified else splitters.KFold
    else:
        kind = splitters.StratifiedGroupKFold if stratified else splitters.GroupKFold
    if isinstance(random_state, np.random.Generator):
        random_state = int(random_state.integers(2**32))
    splitter = kind(folds, shuffle=True, random_state=random_state)
    return [(rows[train], rows[test]) for train, test in splitter.split(rows, y, groups)]


def _labels(what: str, labels: Any, n: int) -> Ints:
    """One label for each row, numbered from 0 in sorted order."""
    import pandas as pd

    array = np.asarray(labels)
    if array.shape != (n,):
        raise ValueError(
            f"{what} must hold one label for each of {n} rows, not shape {array.shape}."
        )
    numbers, _ = pd.factorize(array, sort=True)
    if numbers.min() < 0:
        raise ValueError(f"{what} has a missing label in row {numbers.argmin()}. Fill it in.")
    return numbers


def _checked(fold: int, pair: Any, n: int) -> Split:
    if len(pair) != 2:
        raise ValueError(f"Fold {fold} must be a pair (train, test), but has {len(pair)} parts.")
    train, test = (_rows(fold, part, n) for part in pair)
    if not train.size:
        raise ValueError(f"Fold {fold} has no training rows. Use at least two folds.")
    trained = np.zeros(n, bool)
    trained[train] = True
    if trained[test].any():
        raise ValueError(
            f"Fold {fold} both trains and tests on row {test[trained[test].argmax()]}, which "
            "would flatter its score. Keep the two apart."
        )
    return train, test


def _rows(fold: int, part: Any, n: int) -> Ints:
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (n,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (
        rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n)
    ):
        raise ValueError(f"Fold {fold} must list row positions from 0 to {n - 1}, or be a mask.")
    return rows.astype(np.intp)
