"""Stability selection: how often a model picks each column or group on half of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from spreg.arrays import Floats
from spreg.data.dataset import read
from spreg.data.schema import Schema
from spreg.inference.report import Report, leading
from spreg.inference.subsamples import Half, Selector, draw_halves, refuse_randomising, select
from spreg.inference.weighting import Weighting
from spreg.model import Model
from spreg.parallel import Jobs
from spreg.results.summary import Summary
from spreg.scalars import count, number, positive
from spreg.solve.options import Options
from spreg.tuning.leakage import refuse_held_rows
from spreg.tuning.lines import require_model

# The automatic grid is fitted a stretch at a time, so that its dense end is seldom reached.
GRID, STRETCH, MOST_EXTENSIONS = 80, 20, 6

# For each subsample, values x candidates: whether the candidate was selected.
Picks = list[sparse.csr_array]


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Report):
    """Selection frequencies, and the columns or groups that are stable.

    Attributes:
        frequency: For each column (or group), its highest share of subsamples along the path.
        path: The shares at each value of the Param, the most regularised first. A model with no
            Param has one row.
        bounds: For each row of `path`, what `expected_false` would be if the path ended there.
        mean_selected: q, the mean number that a subsample selects anywhere along the path.
        columns: The names of the selected columns; by group, of all those in selected groups.
        weighting: The sample weights, for `refit` to inherit; None if there were none.
    """

    model: Model
    frequency: pd.Series
    path: pd.DataFrame
    bounds: pd.Series
    mean_selected: float
    threshold: float
    columns: list[str]
    method: str
    weighting: Weighting | None = None

    @property
    def selected(self) -> list[str]:
        """The names whose frequency is at least `threshold`."""
        return self.frequency.index[self.frequency >= self.threshold].tolist()

    @property
    def expected_false(self) -> float:
        """q² / ((2 threshold - 1) p): a bound on the expected number of false selections."""
        return float(self.bounds.iloc[-1])

    @property
    def best(self) -> dict[str, float]:
        """The Param's least regularised value on the path, ready for `model.bind`."""
        return {name: float(self.path.index[-1]) for name in self.model.params}

    @property
    def table(self) -> pd.DataFrame:
        """`frequency` and `selected`, for each column or group."""
        return self.frequency.to_frame().assign(selected=self.frequency >= self.threshold)

    def summary(self) -> Summary:
        lines = [str(self.model), self.method]
        lines += [f"{k} from {self.path.index[0]:.4g} to {v:.4g}" for k, v in self.best.items()]
        table = self.table[self.frequency >= self.threshold / 2]
        table = table.sort_values("frequency", ascending=False, kind="stable")
        title = f"{len(self.selected)} of {len(self.frequency)} selected at {self.threshold:g}"
        bound = (
            f"At most {self.expected_false:.3g} expected, with {self.mean_selected:.3g} picked by "
            "an average subsample.\nThis bounds a count, not a rate. It assumes that noise columns "
            "are exchangeable,\nand that the model does no worse than guessing."
        )
        sections = (
            ("Stability selection", "\n".join(lines)),
            leading(title, table, -table["frequency"]),
            ("False selections", bound),
        )
        return Summary(sections)

    def __repr__(self) -> str:
        return (
            f"<Stability: {len(self.selected)} of {len(self.frequency)} "
            f"{self.frequency.index.name}s selected, at most {self.expected_false:.3g} false "
            "in expectation>"
        )


def stability(
    model: Model,
    X: Any,
    y: Any = None,
    values: Any = None,
    *,
    max_false: float | None = None,
    threshold: float = 0.75,
    n_subsamples: int = 100,
    pairs: bool = True,
    weakness: float = 1.0,
    groups: Any = None,
    columns: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Stability:
    """Fit a sparse model to many halves of the rows, and keep what it selects in most of them.

    If a subsample selects q of p candidates on average, the expected number of false selections
    is at most q² / ((2 threshold - 1) p) (Meinshausen and Bühlmann 2010).

    Args:
        model: Any sparse model, with one free Param or none.
        values: The Param's values. The default is the automatic grid, cut short by `max_false`.
        max_false: The wanted bound: the path stops at the last value that meets it. The default
            is 1 on the automatic grid, and no limit on given values.
        threshold: The frequency that counts as stable, above 0.5.
        n_subsamples: The number of halves; even, with `pairs`.
        pairs: Use both halves of each split (Shah and Samworth 2013), or one.
        weakness: Under 1, the randomised Lasso: in each subsample a random half of the columns are
            multiplied by this, which divides their ℓ1 penalties by it.
        groups: Count groups instead of columns. A group is selected when any of its columns is.
            Give labels or a dict as for `Group`, or True for the model's or else the design's own.
            By default a category or a formula's term counts once; False counts each column.
        columns: The candidates, by name or position. Leave out any that are never penalised.
        sample_weight: A weight for each row, which stays with it.
        random_state: A seed or a NumPy generator; None for a fresh draw.
        n_jobs: The number of joblib workers. The answer does not depend on it.
        progress: Whether to show a bar. The default does so for long runs, except in logs.
        **options: Those of `Model.fit`, but `standardize` is True by default: the bound needs
            every noise column to have the same chance.
    """
    threshold = number("threshold", threshold, 0.5, 1.0, "(]")
    weakness = number("weakness", weakness, 0.0, 1.0, "(]")
    _check(model, values, max_false, n_subsamples, pairs)
    data, settings = read(X, y, sample_weight), Options.of({"standardize": True} | options)
    refuse_held_rows(model, data)
    if weakness < 1:
        refuse_randomising(model, data)
    index, members = _candidates(model, data.schema, groups, columns)
    raw = (X, y, sample_weight) if data.schema.learns else None
    selector = Selector(model, data, raw, settings, members, weakness)
    halves = draw_halves(model, data, n_subsamples, pairs, random_state)
    room = (2 * threshold - 1) * len(index)
    with Jobs(selector, n_jobs, progress) as jobs:
        run = partial(_picks, jobs, halves)
        if model.params and values is None:
            max_false = max_false or 1.0
            grid = model.grid(data, n_values=GRID, **vars(settings))
            values, picks = _explore(run, grid, np.sqrt(max_false * room))
        else:
            values, picks = run(values)
    sizes = _mean_selected(picks)
    end = _last_within(sizes, np.sqrt((max_false or np.inf) * room), len(index))
    steps = pd.Index(values[:end], name=model.params[0]) if model.params else pd.RangeIndex(1)
    path = pd.DataFrame(_shares(picks, end), steps, index, copy=False)
    frequency = path.max().rename("frequency")
    bounds = pd.Series(sizes[:end] ** 2 / room, steps, name="expected_false")
    stable = np.flatnonzero(members @ (frequency >= threshold).to_numpy(float))
    method = f"{len(halves)} subsamples of {len(halves[0].rows)} rows"
    method += ", in complementary pairs" * bool(pairs) + f", weakness {weakness:g}" * (weakness < 1)
    names = [data.schema.names[j] for j in stable]
    size, weighting = float(sizes[end - 1]), Weighting.of_data(data, stable)
    return Stability(model, frequency, path, bounds, size, threshold, names, method, weighting)


def _check(model: Any, values: Any, most: Any, halves: Any, pairs: Any) -> None:
    require_model(model, "stability")
    if not isinstance(pairs, bool | np.bool_):
        raise TypeError(f"pairs must be True or False, not {pairs!r}.")
    if count("n_subsamples", halves, low=2) % 2 and pairs:
        raise ValueError(f"Pairs need an even n_subsamples, not {halves}. Add one.")
    if most is not None:
        positive("max_false", most)
    if isinstance(values, str):
        raise ValueError(f"values must be numbers that all subsamples share, not {values!r}.")
    if len(model.params) > 1:
        free = ", ".join(map(repr, model.params))
        raise ValueError(f"stability follows one Param, but {free} are free. Use model.bind.")
    if not model.params and (values is not None or most is not None):
        raise ValueError("values and max_false need a free Param, as in L1(sp.Param('lam')).")


def _candidates(
    model: Model, schema: Schema, groups: Any, columns: Any
) -> tuple[pd.Index, sparse.csr_array]:
    """The names of what can be selected, and which columns belong to each."""
    by_column = groups is False or (groups is None and schema.terms is None)
    label = "column" if groups is None or groups is False else "group"
    if groups is True:
        grouped = (term for term in model.terms if getattr(term, "groups", None) is not None)
        term: Any = next(grouped, None)
        groups = None if term is None or term.groups is True else term.groups
        if groups is not None:
            if term.on is not None and columns is not None:
                raise ValueError(f"{term.name}(on=) already sets the candidates. Omit columns.")
            columns = columns if term.on is None else term.on
    chosen = schema.positions(columns, "columns")
    if by_column:
        names, numbers = tuple(schema.names[j] for j in chosen), np.arange(len(chosen))
    else:
        names, numbers = schema.partition(groups, None if columns is None else chosen, "groups")
    members = sparse.csr_array(
        (np.ones(len(chosen)), (chosen, numbers)), (schema.width, len(names))
    )
    return pd.Index(names, name=label), members


def _picks(jobs: Jobs, halves: list[Half], values: Any) -> tuple[Any, Picks]:
    done = jobs.run(partial(select, values), halves, "subsamples")
    return done[0][0], [picked for _, picked in done]


def _explore(
    run: Callable[[Any], tuple[Any, Picks]], grid: Floats, most: float
) -> tuple[Floats, Picks]:
    """Follow the grid until subsamples select more than `most` on average."""

    def joined(first: tuple[Floats, Picks], second: tuple[Floats, Picks]) -> tuple[Floats, Picks]:
        both = zip(first[1], second[1], strict=True)
        return np.append(first[0], second[0]), [sparse.vstack(pair, "csr") for pair in both]

    done = run(grid[:STRETCH])
    # Half of the rows give noisier scores, so a strength may have to start above its lam_max.
    for _ in range(MOST_EXTENSIONS):
        if _mean_selected(done[1])[0] <= most / 2 or grid[0] <= grid[-1]:
            break
        done = joined(run(done[0][0] * np.geomspace(2, 1, 12)[:-1]), done)
    for start in range(STRETCH, len(grid), STRETCH):
        if _mean_selected(done[1])[-1] > most:
            break
        done = joined(done, run(grid[start : start + STRETCH]))
    return done


def _mean_selected(picks: Picks) -> Floats:
    """At each value, the mean number of candidates that a subsample has selected so far."""
    entries = np.zeros(picks[0].shape[0])
    for picked in picks:
        steps, candidates = picked.nonzero()
        first = steps[np.unique(candidates, return_index=True)[1]]
        entries += np.bincount(first, minlength=len(entries))
    return entries.cumsum() / len(picks)


def _shares(picks: Picks, end: int) -> Floats:
    """The share of the subsamples that select each candidate, at each of the first values."""
    shares = np.zeros((end, picks[0].shape[1]))
    for picked in picks:
        shares[picked[:end].nonzero()] += 1
    shares /= len(picks)
    return shares


def _last_within(sizes: Floats, most: float, candidates: int) -> int:
    """The number of leading values at which subsamples select no more than `most`."""
    if sizes[0] == candidates:
        raise ValueError(
            "Every subsample selects every candidate, so frequencies say nothing. Use a penalty "
            "that makes the answer sparse, such as L1, or a stronger one."
        )
    if sizes[0] > most:
        raise ValueError(
            f"No value meets max_false: subsamples may select {most:.3g} on average, but the most "
            f"regularised fit selects {sizes[0]:.3g}. Raise max_false or threshold, add stronger "
            "values, or leave unpenalised columns out of columns=."
        )
    return int(np.searchsorted(sizes, most, side="right"))
