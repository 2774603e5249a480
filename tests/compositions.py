"""Random models on awkward data, each written twice: in spreg, and by hand in CVXPY.

The hand-written copy shares no code with spreg. It sees y in units of 1, while spreg sees it in
the case's units, with every strength and bound converted.
"""

import warnings
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from real_designs import real_design
from referee import fault
from scipy import sparse

import spreg as sp

__all__ = ["CONVEX", "DEGREES", "Case", "Setting", "berhu", "draw", "fault", "l1_and_l2"]


@sp.penalty
def berhu(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


@sp.penalty
def l1_and_l2(b):
    return cp.norm1(b) + cp.norm2(b)


def _berhu_prox(v, step, delta=1.0):
    soft = np.maximum(np.abs(v) - step, 0)
    return np.sign(v) * np.where(soft <= delta, soft, np.abs(v) / (1 + step / delta))


@sp.penalty(prox=_berhu_prox)
def berhu_with_prox(b, delta=1.0):
    return cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)


@sp.concave_penalty
def log_sum(t, eps):
    return eps * np.log1p(t / eps), eps / (eps + t)


@sp.constraint
def within(b, radius):
    return cp.norm2(b) <= radius


@sp.loss
def power(r):
    return cp.power(cp.abs(r), 1.5)


DEGREES = {"squared": 2, "sqrt": 1, "scaled": 1, "huber": 2, "quantile": 1, "power": 1.5}
DEGREES |= {"logistic": 0, "poisson": 0, "none": 1}
LOSSES = [*DEGREES, "squared", "squared", "squared", "sqrt"]
CONVEX = ["l1", "l1", "weighted", "ridge", "net", "group", "sparse-group", "fused", "generalized"]
CONVEX += ["slope", "berhu", "l1-l2", "prox", "adaptive"]
CONCAVE = ["scad", "mcp", "group-mcp", "log-sum"]
CONSTRAINTS = ["nonneg", "box", "ball", "eq", "ineq", "tube", "residual", "within"]
CONSTRAINTS += ["penalty-ball"]


@dataclass(frozen=True)
class Setting:
    """What a draw must have, beyond its kinds of terms."""

    real: bool = False
    # Options of the fit that are not left to chance.
    options: dict = field(default_factory=dict)
    # From the number of rows, further columns, which no drawn penalty or bound touches.
    spare: object = None
    # Whether the first row's response lies far out.
    outlier: bool = False
    # Kinds of terms that the model has for certain.
    penalty: str | None = None
    constraint: str | None = None


@dataclass
class Part:
    """A term, with what it takes to write it another way. `given` is in spreg's units."""

    kind: str
    term: object
    where: np.ndarray | None
    given: dict


@dataclass
class Case:
    seed: int
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    unit: float
    options: dict
    loss: str
    notes: list = field(default_factory=list)
    # The number of spare columns, which come last.
    spare: int = 0
    outlier: bool = False
    addends: list = field(default_factory=list)
    bounds: list = field(default_factory=list)
    objective: object = 0
    constraints: list = field(default_factory=list)
    # For a concave penalty: from the variable's present value, the weighted norm that touches it.
    tangent: object = None

    @property
    def degree(self):
        return DEGREES[self.loss]

    @property
    def terms(self):
        return [part.term for part in self.addends]

    @property
    def limits(self):
        return [part.term for part in self.bounds]

    @property
    def model(self):
        return sp.Model(sum(self.terms), self.limits)

    @property
    def data(self):
        X = sparse.csr_array(self.X) if "sparse" in self.notes else self.X
        return X, self.y * self.unit

    def fit(self, **options):
        return self.model.fit(*self.data, **self.options, **options)

    def __str__(self):
        flags = [name for name in ("fit_intercept", "standardize") if self.options[name]]
        return (
            f"seed {self.seed}: {self.X.shape} y*{self.unit:g} {self.notes + flags} {self.model!r}"
        )

    def place(self, coef, intercept):
        """Set the hand-written variables to spreg's answer."""
        self.x.value = coef / self.unit * self.spread
        self.x0.value = intercept / self.unit + self.mean @ coef / self.unit

    def evaluate(self, coef, intercept):
        """The hand-written objective and worst constraint violation at spreg's answer."""
        self.place(coef, intercept)
        return self._current()

    def reference(self, tilt=0):
        """The hand-written optimum as (objective, violation), or None if the solver finds none."""
        problem = cp.Problem(cp.Minimize(self.objective + tilt), self.constraints)
        with warnings.catch_warnings(action="ignore"):
            try:
                problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
            except cp.SolverError:
                return None
        return None if self.x.value is None else self._current()

    def answer(self):
        """The coefficients and intercept that `reference` last found, in spreg's units."""
        coef = self.x.value / self.spread * self.unit
        level = self.x0.value * self.unit if self.options["fit_intercept"] else 0.0
        return coef, level - self.mean @ coef

    def _current(self):
        worst = max([np.max(c.violation()) for c in self.constraints], default=0.0)
        return float(self.objective.value), float(worst)


def draw(
    seed,
    losses=LOSSES,
    penalties=CONVEX + CONCAVE,
    constraints=CONSTRAINTS,
    awkward=True,
    setting=None,
):
    """A random model that is feasible by construction."""
    rng, setting = np.random.default_rng(seed), setting or Setting()
    case = _data(seed, rng, str(rng.choice(losses)), awkward, setting)
    _variables(case)
    if setting.outlier:
        # After the sizes are taken, so that it inflates none of them.
        case.outlier, case.y[0] = True, case.level + rng.choice([-20, 20]) * (case.size + 1)
    _add_loss(case, rng)
    tiny = awkward and rng.random() < 0.12 and case.loss not in ("logistic", "poisson")
    strength = 10 ** (rng.uniform(-6, -3) if tiny else rng.uniform(-2.2, 0.2))
    count = rng.choice([0, 1, 1, 1, 1, 2, 2, 3]) or int(
        case.loss in ("none", "logistic", "poisson")
    )
    kinds = [setting.penalty] if setting.penalty else list(rng.choice(penalties, count))
    for kind in kinds:
        if kind not in CONCAVE or case.tangent is None:
            _add_penalty(case, rng, kind, 1.0 if case.loss == "none" else strength)
    kinds = list(rng.choice(constraints, rng.choice([0, 0, 1, 1, 2, 3]))) if constraints else []
    if case.loss == "none":
        kinds.append(rng.choice(["tube", "residual"]))
    kinds += [setting.constraint] if setting.constraint else []
    if case.loss == "poisson" and case.y.max() > 50:
        # These bound y - eta, so with large counts they force exp(eta) towards overflow.
        kinds = [kind for kind in kinds if kind not in ("tube", "residual")]
    for kind in dict.fromkeys(kinds):
        _add_constraint(case, rng, kind, strength, "nonneg" in kinds)
    return case


def _data(seed, rng, loss, awkward, setting):
    notes = []

    def sometimes(note, chance):
        if awkward and rng.random() < chance:
            notes.append(note)
        return note in notes

    if setting.real:
        name, X, y = real_design(rng, loss)
        notes.append(name if y is not None else f"{name}, planted")
        effects = (X[:, :3] - X[:, :3].mean(0)) / np.maximum(X[:, :3].std(0), 1e-9)
    else:
        X = effects = _simulated_design(rng, sometimes, setting)
        y = None
    (n, p), own = X.shape, y is not None
    spare = setting.spare(n) if setting.spare else np.zeros((n, 0))
    if not own:
        signal = effects[:, :3] @ np.array([2, -1.5, 1])[:p] + spare.sum(axis=1) / 2
        y = _response(rng, loss, signal, "ties" in notes)
    intercept = setting.options.get("fit_intercept", bool(rng.random() < 0.75))
    if not setting.real and intercept and sometimes("offset", 0.1):
        X[:, rng.integers(p)] += 1e5
    if not setting.real and sometimes("units", 0.15):
        X = X * 10 ** rng.uniform(-3, 3, p)
    sometimes("sparse", 0.1)
    weights = np.ones(n)
    if sometimes("weights", 0.2):
        weights = np.r_[1, 2, rng.integers(0, 4, n - 2)] * 1.0
    unit = 10.0 ** rng.integers(-8, 9) if awkward and DEGREES[loss] and rng.random() < 0.25 else 1.0
    if own and DEGREES[loss]:
        # A power of two, so that spreg sees the response exactly as it was recorded.
        unit = 2.0 ** np.round(np.log2(y.std() or 1.0))
        y = y / unit
    options = {"fit_intercept": intercept, "standardize": bool(rng.random() < 0.4)}
    options |= {"sample_weight": weights if "weights" in notes else None, **setting.options}
    X = np.c_[X, spare]
    return Case(seed, X, y, weights / weights.sum(), unit, options, loss, notes, spare.shape[1])


def _simulated_design(rng, sometimes, setting):
    n = int(rng.choice([2, 5, 15, 30, 60], p=[0.02, 0.08, 0.3, 0.4, 0.2]))
    p = int(rng.choice([1, 3, 8, 25, 90, 160], p=[0.03, 0.12, 0.3, 0.25, 0.2, 0.1]))
    if setting.spare or setting.outlier:
        # With fewer rows, the spare columns or the intercept would fit them all.
        n = max(n, 15)
    rho = rng.choice([0, 0.5, 0.95])
    X = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    if sometimes("ties", 0.15):
        X = np.round(X)
    if p > 2 and sometimes("duplicates", 0.15):
        X[:, rng.integers(1, p, 2)] = X[:, [0]]
    if p > 2 and sometimes("constant", 0.1):
        X[:, rng.integers(p)] = rng.choice([0.0, 3.0])
    return X


def _response(rng, loss, signal, ties):
    n = len(signal)
    signal = signal + rng.choice([0.01, 0.5, 2]) * rng.standard_normal(n)
    y = np.round(signal) if ties else signal + rng.choice([0, 5])
    if loss == "logistic":
        y = (signal + rng.logistic(size=n) > 0) * 1.0
        y[:2] = 0, 1
    elif loss == "poisson":
        y = rng.poisson(np.exp(np.clip(signal / 2, -3, 4))) * 1.0
        y[0] += 1
    return y


def _variables(case):
    X, w, centred = case.X, case.weights, case.options["fit_intercept"]
    case.mean = w @ X if centred else np.zeros(X.shape[1])
    used = X[w > 0]
    empty = (used == (used[0] if centred else 0)).all(axis=0)
    Xc = np.where(empty, 0.0, X - case.mean)
    case.spread = np.where(empty, 1.0, np.sqrt(w @ Xc**2))
    case.scale = case.spread if case.options["standardize"] else np.ones(X.shape[1])
    case.Z = Xc / case.spread
    case.x, case.x0 = cp.Variable(X.shape[1]), cp.Variable()
    case.coef = cp.multiply(1 / case.spread, case.x)
    case.b = cp.multiply(case.scale / case.spread, case.x)
    case.eta = case.Z @ case.x + (case.x0 if centred else 0)
    case.level = w @ case.y if centred else 0.0
    case.size = np.sqrt(w @ (case.y - case.level) ** 2) or 1.0
    # A typical coefficient, and the typical score that it answers to.
    case.typical = (case.size if DEGREES[case.loss] else 1.0) * np.median(case.scale / case.spread)
    case.top = np.median(case.spread / case.scale) * case.size ** max(DEGREES[case.loss] - 1, 0)
    # The point that every constraint is built to admit.
    root = np.sqrt(w)
    k = min(3, X.shape[1])
    case.inside = np.zeros(X.shape[1])
    fitted = np.linalg.lstsq(root[:, None] * case.Z[:, :k], root * (case.y - case.level), 1e-6)[0]
    case.inside[:k] = fitted * (1.0 if DEGREES[case.loss] else 0.1) / case.spread[:k]


def _add_loss(case, rng):
    y, w, r = case.y, case.weights, case.y - case.eta
    delta, q = case.delta, case.q = rng.choice([0.1, 1.0]), rng.choice([0.1, 0.5, 0.75])
    length = cp.norm2(cp.multiply(np.sqrt(w), r))
    if case.loss == "none":
        if case.options["fit_intercept"]:
            case.constraints.append(w @ r / case.size == 0)
        return
    term, case.objective = {
        "squared": lambda: (sp.SquaredLoss(), w @ cp.square(r) / 2),
        "sqrt": lambda: (sp.SqrtLoss(), length),
        "scaled": lambda: (sp.ScaledLoss(), length),
        "huber": lambda: (sp.HuberLoss(delta * case.unit), w @ cp.huber(r, delta) / 2),
        "quantile": lambda: (sp.QuantileLoss(q), w @ (cp.abs(r) / 2 + (q - 0.5) * r)),
        "power": lambda: (power(), w @ cp.power(cp.abs(r), 1.5)),
        "logistic": lambda: (
            sp.LogisticLoss(),
            w @ (cp.logistic(case.eta) - cp.multiply(y, case.eta)),
        ),
        "poisson": lambda: (sp.PoissonLoss(), w @ (cp.exp(case.eta) - cp.multiply(y, case.eta))),
    }[case.loss]()
    case.addends.append(Part(case.loss, term, None, {"delta": delta * case.unit, "q": q}))


def _columns(case, rng):
    p = case.X.shape[1] - case.spare
    if p < 3 or rng.random() < 0.8:
        return np.arange(p) if case.spare else None, np.arange(p)
    chosen = rng.permutation(p)[: rng.integers(max(2, p - 4), p)]
    return chosen, chosen


def _add_penalty(case, rng, kind, strength):
    on, where = _columns(case, rng)
    b, k, c = case.b[where], len(where), case.unit
    lam = strength * case.top
    # Converts the strength of a penalty that grows linearly, or as a square.
    linear, square = (c ** (DEGREES[case.loss] - power) for power in (1, 2))
    l2, delta = lam / case.typical, 0.3 * case.typical
    labels = rng.integers(0, max(1, k // 3), k)
    norms = sum(
        np.sqrt((labels == g).sum()) * cp.norm2(b[np.flatnonzero(labels == g)]) for g in set(labels)
    )
    weights = rng.choice([0, 0.5, 1, 3], k, p=[min(0.2, 2 / k), 0.3, 0.5 - min(0.2, 2 / k), 0.2])
    D = np.round(rng.standard_normal((k, k)) * (rng.random((k, k)) < 2 / k), 1)
    sequence = np.sort(rng.choice([0.3, 0.6, 1.0, 2.0], k))[::-1]
    reverse_huber = cp.norm1(b) + cp.sum_squares(cp.pos(cp.abs(b) - delta)) / (2 * delta)
    pilot = case.typical * rng.choice([0, 0.3, 3], case.X.shape[1]) / case.scale
    adapted = (pilot * case.scale + delta)[where] ** -0.5 * np.sqrt(delta)
    if kind in CONCAVE:
        _add_concave(case, kind, strength, on, where, labels if kind == "group-mcp" else None)
        return
    if kind in ("fused", "trend"):
        order = 1 if kind == "fused" else int(rng.integers(2, 4))
        D = np.diff(np.eye(k), order, axis=0) if k > order else np.zeros((1, k))
    term, expression = {
        "l1": lambda: (sp.L1(lam * linear, on=on), lam * cp.norm1(b)),
        "weighted": lambda: (sp.L1(lam * linear, weights, on=on), lam * weights @ cp.abs(b)),
        "adaptive": lambda: (
            sp.AdaptiveL1(
                lam * linear * np.sqrt(delta * c), pilot * c, 0.5, offset=delta * c, on=on
            ),
            lam * adapted @ cp.abs(b),
        ),
        "ridge": lambda: (sp.Ridge(l2 * square, on=on), l2 / 2 * cp.sum_squares(b)),
        "net": lambda: (
            sp.ElasticNet(lam * linear, l2 * square, on=on),
            lam * cp.norm1(b) + l2 / 2 * cp.sum_squares(b),
        ),
        "group": lambda: (sp.Group(lam * linear, labels, on=on), lam * norms),
        "sparse-group": lambda: (
            sp.SparseGroup(lam * linear, labels, 0.3, on=on),
            lam * (0.7 * norms + 0.3 * cp.norm1(b)),
        ),
        "fused": lambda: (
            sp.Fused(lam * linear, on=on),
            lam * cp.norm1(cp.diff(b) if k > 1 else 0 * b),
        ),
        "generalized": lambda: (sp.GeneralizedL1(lam * linear, D, on=on), lam * cp.norm1(D @ b)),
        "trend": lambda: (sp.GeneralizedL1(lam * linear, D, on=on), lam * cp.norm1(D @ b)),
        "slope": lambda: (
            sp.Slope(lam * linear, sequence, on=on),
            lam * cp.dotsort(cp.abs(b), sequence),
        ),
        "berhu": lambda: (berhu(lam * linear, delta * c, on=on), lam * reverse_huber),
        "prox": lambda: (berhu_with_prox(lam * linear, delta * c, on=on), lam * reverse_huber),
        "l1-l2": lambda: (l1_and_l2(lam * linear, on=on), lam * (cp.norm1(b) + cp.norm2(b))),
    }[kind]()
    given = {"lam": lam * linear, "l2": l2 * square, "labels": labels, "sequence": sequence, "D": D}
    given["weights"] = weights if kind == "weighted" else np.ones(k)
    case.addends.append(Part(kind, term, where, given))
    case.objective = case.objective + expression


def _add_concave(case, kind, strength, on, where, labels):
    b, c, knee = case.b[where], case.unit, strength * case.typical
    factor = case.top / case.typical
    term, slope = {
        "scad": (sp.SCAD(knee * c, on=on), lambda t: np.clip((3.7 * knee - t) / 2.7, 0, knee)),
        "log-sum": (log_sum(knee * c, knee * c, on=on), lambda t: knee**2 / (knee + t)),
    }.get(kind) or (sp.MCP(knee * c, groups=labels, on=on), lambda t: np.maximum(knee - t / 3, 0))
    case.addends.append(Part(kind, factor * c ** (DEGREES[case.loss] - 2) * term, where, {}))

    def tangent():
        if labels is None:
            return factor * slope(np.abs(b.value)) @ cp.abs(b)
        parts = [
            (b[np.flatnonzero(labels == g)], np.sqrt(np.sum(labels == g))) for g in set(labels)
        ]
        norms = [(cp.norm2(part), root) for part, root in parts]
        return sum(factor * root * slope(norm.value / root) * norm for norm, root in norms)

    case.tangent = tangent


def _add_constraint(case, rng, kind, strength, nonnegative):
    """Each constraint is divided by its own size, so that violations compare."""
    on, where = _columns(case, rng)
    c, k, w = case.unit, len(where), case.weights
    point = np.abs(case.inside) if nonnegative else case.inside
    coef, inside, usual = case.coef[where], point[where], case.typical / case.scale[where]
    left = case.y - case.level - case.Z @ (point * case.spread)
    A = np.vstack([np.ones(k), np.round(rng.standard_normal((2, k)))])[: rng.integers(1, 4)]
    row_sizes = np.abs(A) @ (np.abs(inside) + usual / k) + 1e-300
    given = {"A": A, "b": A @ inside * c}
    if kind == "nonneg":
        term, made = sp.NonNegative(on=on), [case.x[where] / case.size >= 0]
    elif kind == "box":
        lower, upper = inside - usual * rng.choice([0, 0.1, 1], k), inside + 0.2 * usual
        sizes = np.abs(inside) + usual
        given = {"lower": lower * c, "upper": upper * c}
        term = sp.Box(lower * c, upper * c, on=on)
        made = [(coef - lower) / sizes >= 0, (upper - coef) / sizes >= 0]
    elif kind == "ball":
        radius = 1.1 * np.abs(inside * case.scale[where]).sum() or case.typical
        given = {"radius": radius * c}
        term, made = sp.L1Ball(radius * c, on=on), [cp.norm1(case.b[where] / radius) <= 1]
    elif kind == "eq":
        term, made = (
            sp.LinearEq(A, A @ inside * c, on=on),
            [(A @ coef - A @ inside) / row_sizes == 0],
        )
    elif kind == "ineq":
        term, made = (
            sp.LinearIneq(A, A @ inside * c, on=on),
            [(A @ coef - A @ inside) / row_sizes <= 0],
        )
    elif kind == "within":
        radius = 1.1 * np.linalg.norm(inside) or np.median(usual)
        term, made = within(radius * c, on=on), [cp.norm2(coef / radius) <= 1]
    elif kind == "penalty-ball":
        labels, sequence = np.arange(k) // 3, np.linspace(2, 1, k)
        penalty, spent = [
            (
                sp.Group(1, labels, np.ones(labels[-1] + 1), on=on),
                lambda b: sum(cp.norm2(b[j : j + 3]) for j in range(0, k, 3)),
            ),
            (sp.Slope(1, sequence, on=on), lambda b: cp.dotsort(cp.abs(b), sequence)),
            (
                sp.ElasticNet(1, 1 / (case.typical * c), on=on),
                lambda b: cp.norm1(b) + case.typical / 2 * cp.sum_squares(b / case.typical),
            ),
        ][rng.integers(3)]
        radius = 1.1 * spent(cp.Constant(inside * case.scale[where])).value or case.typical
        term, made = sp.PenaltyBall(penalty, radius * c), [spent(case.b[where]) / radius <= 1]
    elif kind == "tube":
        scores = (case.Z * case.spread / case.scale).T * w
        typical = case.size * np.median(case.spread / case.scale)
        width = 1.05 * np.abs(scores @ left).max() + 0.1 * strength * typical
        term = sp.ScoreTube(width * c)
        made = [cp.abs(scores / width @ (case.y - case.level - case.Z @ case.x)) <= 1]
    else:
        radius = 1.05 * np.sqrt(w @ left**2) + 0.01 * case.size
        term = sp.ResidualBall(radius * c)
        made = [cp.norm2(cp.multiply(np.sqrt(w) / radius, case.y - case.eta)) <= 1]
    case.bounds.append(Part(kind, term, where, given))
    case.constraints += made
