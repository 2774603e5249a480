"""One of everything that can be stored, and the numbers that each gives.

`python tests/stored_samples.py NAME` stores this release's in `tests/stored/NAME`. Run it on the
lowest dependency versions. It uses only public names, so that any release from 0.2.0 on can.
"""

import dataclasses
import gzip
import json
import pickle
import sys
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spreg as sp

FOLDER = Path(__file__).with_name("stored")
X = np.sin(np.arange(180.0) ** 2).reshape(30, 6)
TRUTH = np.array([2.0, -1.0, 1.0, 0.0, 0.0, 0.0])
Y = X @ TRUTH + 0.5 * np.cos(np.arange(30.0) ** 3)
WEIGHTS = np.arange(30.0) % 3
TABLE = pd.DataFrame(X[:, :3], columns=["a", "b c", "d"]).assign(
    site=pd.Categorical(list("uvw") * 10), band=pd.cut(X[:, 3], [-1.5, 0, 1.5])
)
FORMULA = "y ~ bs(a, df=4) + poly(`b c`, 2) + d + C(site, contr.sum) + scale(d):band"
SQUARED, LAM, GROUPS = sp.SquaredLoss(), sp.Param("lam"), [0, 0, 1, 1, 2, 2]
FAMILY = sp.Model(SQUARED + sp.L1(LAM))
LASSO = FAMILY.bind(lam=0.1)

# Run as a notebook's cells are: none of it can be imported, so its code has to be stored.
NOTEBOOK = """
import cvxpy as cp, numpy as np, spreg as sp
from spreg import L1

@sp.penalty(prox=lambda v, step, tilt: v - np.clip(v, -step * tilt[0], step * tilt[1]))
def lopsided(b, tilt):
    return tilt[0] * cp.sum(cp.neg(b)) + tilt[1] * cp.sum(cp.pos(b))

@sp.loss
def quartic(r):
    return cp.square(r) + 0.1 * cp.power(r, 4)

@sp.constraint
def capped(b, top):
    return [L1(1.0).expression(b) <= top]

@sp.concave_penalty
def logarithm(t):
    return np.log1p(t), 1 / (1 + t)

models = {
    "penalty": sp.Model(sp.SquaredLoss() + lopsided(0.1, [1.0, 2.0])),
    "loss": sp.Model(quartic() + L1(0.1), [capped(2.0)]),
    "concave": sp.Model(sp.SquaredLoss() + 2 * logarithm(0.05)),
    "ball": sp.Model(sp.SquaredLoss(), [sp.PenaltyBall(lopsided(1, [1.0, 2.0]), 3.0)]),
}
"""


class Upward(sp.Penalty):
    def __init__(self, lam, *, on=None):
        self.lam, self.on, self._note = lam, on, ["kept"]

    def expression(self, b):
        return self.lam * cp.sum(cp.pos(b))


def absolute(b):
    return cp.norm1(b)


def caught(call):
    try:
        call()
    except (sp.NotCertifiedError, sp.InfeasibleError, sp.UnboundedError) as error:
        # Where Dask is imported, a pickle would hold the traceback, with this machine's paths.
        return error.with_traceback(None)
    raise AssertionError("Nothing was raised.")


def fits():
    halves = pd.Series(0.5, [f"x{j}" for j in range(6)])
    linear = [sp.LinearEq(np.ones((1, 6)), [1]), sp.LinearIneq(sparse.eye_array(6), 1.5)]
    models = {
        "lasso": LASSO,
        "weighted l1": sp.Model(sp.SqrtLoss() + 2 * sp.L1(0.05, halves)),
        "groups": sp.Model(sp.ScaledLoss() + sp.Group(0.05, {"p": [0, 1, 2], "q": range(3, 6)})),
        "sparse groups": sp.Model(SQUARED + sp.SparseGroup(0.1, GROUPS), [sp.Box(-0.5, np.inf)]),
        "fused": sp.Model(sp.HuberLoss(1.0) + sp.Fused(0.02), [sp.NonNegative(on=slice(3))]),
        "operator": sp.Model(sp.QuantileLoss(0.4) + sp.GeneralizedL1(0.02, np.eye(6)[:3])),
        "slope": sp.Model(SQUARED + sp.Slope(0.05), [sp.L1Ball(2.0)]),
        "adaptive": sp.Model(SQUARED + sp.AdaptiveL1(0.05), linear),
        "scad": sp.Model(SQUARED + sp.SCAD(0.1) + sp.Ridge(0.01)),
        "mcp": sp.Model(SQUARED + sp.MCP(0.1, groups=GROUPS)),
        "dantzig": sp.Model(sp.L1(1.0), [sp.ScoreTube(0.1)]),
        "denoising": sp.Model(sp.L1(1.0), [sp.ResidualBall(4.0)]),
        "group ball": sp.Model(SQUARED, [sp.PenaltyBall(sp.Group(1, GROUPS), 2.0)]),
        "slope ball": sp.Model(SQUARED, [sp.PenaltyBall(sp.Slope(1), 2.0)]),
    }
    return {name: model.fit(X, Y) for name, model in models.items()} | {
        "logistic": sp.Model(sp.LogisticLoss() + sp.ElasticNet(0.02, 0.1)).fit(X, Y > 0),
        "poisson": sp.Model(sp.PoissonLoss() + sp.L1(0.1)).fit(X, np.round(abs(Y))),
        "weights": LASSO.fit(sparse.csr_array(X), Y, standardize=True, sample_weight=WEIGHTS),
        "table": sp.Model(SQUARED + sp.Group(0.02)).fit(TABLE, Y),
    }


def diagnostics(fit):
    d, support = sp.diagnostics, [0, 1, 2]
    return {
        "approximation": d.best_approximation(TRUTH, 2),
        "beta min": d.beta_min(X, TRUTH, 0.1, 0.3),
        "coherence": d.coherence(X),
        "inequality": d.in_cone(TRUTH, support),
        "losses": d.losses(X, fit, TRUTH),
        "bounds": d.oracle_bounds(X, TRUTH, 0.1),
        "oracle": d.oracle_estimator(X, Y, support),
        "report": d.report(fit, X, Y, truth=TRUTH, sigma=0.3),
        "restricted": d.restricted_eigenvalues(X, support),
        "selection": d.selection_errors(fit, TRUTH),
        "eigenvalues": d.sparse_eigenvalues(X, 2),
        "uniqueness": d.uniqueness(X, Y, 0.1),
        "witness": d.witness(X, Y, TRUTH, 0.1),
    }


def theory():
    t = sp.theory
    evolution = t.state_evolution(0.8, 0.5, 1.0, t.BernoulliGaussian(0.1))
    priors = [t.Prior([0, 1], [1, 1], [0.5, 0.5]), t.PointMasses([0, 1]), t.Empirical(TRUTH, 30)]
    return [evolution, evolution.lasso_law, t.minimax(0.8, 0.5, 0.1), *priors]


def without_code():
    """What opens without `trusted`."""
    made = fits()
    fit, weighted = made["lasso"], made["weights"]
    separable = sp.Model(sp.LogisticLoss() + sp.MCP(LAM))
    ball = sp.PenaltyBall(sp.ElasticNet(LAM, 0.1), sp.Param("t"))
    return made | {
        "sum": SQUARED + sp.L1(0.5 * LAM + 1),
        "open model": sp.Model(SQUARED + sp.L1(LAM / 2), [ball]),
        "path": sp.Model(SQUARED + sp.SparseGroup(LAM, GROUPS)).path(X, Y, [0.1, 0.5, 0.2]),
        "knots": FAMILY.path(X, Y, "knots"),
        "certificate": LASSO.certify(X, Y, np.ones(6)),
        "texts": (fit.summary(), LASSO.explain(X, Y), fit.score_bounds()),
        "tune": sp.tune(FAMILY, X, Y, cv=3, n_values=4),
        "debias": sp.debias(X, Y),
        "stability": sp.stability(FAMILY, X, Y, [0.5, 0.3], n_subsamples=6),
        "threshold": sp.threshold(made["table"], keep=3),
        "refit": sp.refit(weighted, X, Y),
        "residuals": sp.residuals(fit, X, Y),
        "noise": sp.noise(X, Y),
        "risk": sp.risk(FAMILY, X, Y, n_values=3),
        "equivalence": sp.equivalence(LASSO, X, Y),
        "diagnostics": diagnostics(fit),
        "theory": theory(),
        "simulation": sp.datasets.make_regression(5, 4, 2, random_state=0),
        "unfitted": sp.Regressor(FAMILY, lam=0.2, standardize=True),
        "regressor": sp.Regressor().fit(TABLE, Y),
        "classifier": sp.Classifier().fit(X, np.array(list("abc"))[np.digitize(Y, [-1, 1])]),
        "not certified": sp.NotCertifiedError("It stalled.", fit),
        "infeasible": caught(lambda: sp.Model(SQUARED, [sp.Box(1, 2), sp.L1Ball(1)]).fit(X, Y)),
        "unbounded": caught(lambda: separable.path(X, X[:, 0] > 0, [0.5, 0.01])),
    }


def with_code():
    """What needs `trusted`, but no one version of Python."""
    grid = {"regressor__model": [LASSO, sp.Model(SQUARED + sp.Group(0.1, GROUPS))]}
    holder = np.empty(1, object)
    holder[0] = LASSO.fit(X, Y)
    return {
        "formula": sp.Model(SQUARED + sp.Group(0.02)).fit(TABLE.assign(y=Y), FORMULA),
        "subclass": sp.Model(SQUARED + 2 * Upward(0.1, on=[0, 2])).fit(X, Y),
        "function": sp.Model(SQUARED + sp.penalty(absolute)(0.1)).fit(X, Y),
        "search": GridSearchCV(make_pipeline(StandardScaler(), sp.Regressor()), grid).fit(X, Y),
        "array of fits": holder,
    }


def from_notebook():
    cells = {"__name__": "__main__"}
    exec(compile(NOTEBOOK, "<notebook>", "exec"), cells)
    return {name: model.fit(X, Y) for name, model in cells["models"].items()}


def answers(value, at=""):
    """The public numbers and labels in a value, as flat lists by where they were found."""
    parts = _parts(value)
    if parts is not None:
        found = (answers(part, f"{at}/{key}") for key, part in parts.items())
        return {key: entries for each in found for key, entries in each.items()}
    entries = np.ravel(value.toarray() if sparse.issparse(value) else value)
    return {at: entries.tolist() if entries.dtype.kind in "biuf" else list(map(str, entries))}


def _parts(value):
    def named(names):
        return {name: getattr(value, name) for name in names.split() if hasattr(value, name)}

    if isinstance(value, sp.Fit):
        rows = TABLE if value.coordinates.schema.named else X
        duals = [value.dual(term) for term in value.model.terms]
        results = {"predict": value.predict(rows[:7]), "duals": duals, "scores": value.scores()}
        return named("model coef intercept objective certificate names history") | results
    if isinstance(value, sp.Path):
        return named("values coefs intercepts objectives") | {"fit": value[-1]}
    if isinstance(value, GridSearchCV):
        return {"predict": value.predict(X[:7]), "models": list(value.param_grid.values())}
    if isinstance(value, sp.Regressor | sp.Classifier):
        rows = TABLE if hasattr(value, "feature_names_in_") else X
        made = value.predict(rows[:7]) if hasattr(value, "coef_") else None
        return named("model lam standardize coef_ intercept_ classes_") | {"predict": made}
    if isinstance(value, sp.Model):
        return named("params bound") | {"terms": [term.name for term in value.terms]}
    if isinstance(value, Exception):
        return named("args fit path") | {"terms": len(getattr(value, "terms", ()))}
    if isinstance(value, pd.DataFrame | pd.Series):
        table = pd.DataFrame(value)
        return {"index": list(map(str, table.index))} | {k: c.to_numpy() for k, c in table.items()}
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object):
        return None if all(isinstance(item, str) for item in value) else dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name[0] != "_"]
        return named(" ".join(name for name in names if name not in ("schema", "weighting")))
    if type(value).__module__.startswith("spreg."):
        return named("name params means sds")
    return None


def store(folder):
    python = "python{}.{}".format(*sys.version_info)
    samples = {"plain": without_code(), "code": with_code(), python: from_notebook()}
    folder.mkdir()
    # Asked first, so that what the objects cache is stored too.
    expected = {name: answers(sample) for name, sample in samples.items()}
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))
    for name, sample in samples.items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(sample), mtime=0))
        if hasattr(sp, "save"):
            sp.save(sample, folder / f"{name}.spreg")
        else:
            joblib.dump(sample, folder / f"{name}.joblib", compress=3)
    if not hasattr(sp, "save"):
        oldest = gzip.compress(pickle.dumps(samples["plain"], protocol=0), mtime=0)
        (folder / "plain.protocol0.gz").write_bytes(oldest)


if __name__ == "__main__":
    # Under its own name, so that `Upward` is stored as a class that the tests can import.
    import stored_samples

    stored_samples.store(FOLDER / sys.argv[1])
