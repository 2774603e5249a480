"""Pictures of the Lasso's exact asymptotics."""

from typing import Any

import numpy as np

from spreg.plots.canvas import draw, panels
from spreg.theory import LimitLaw, StateEvolution


@draw.register
def draw_state_evolution(state: StateEvolution, *others: StateEvolution, ax: Any = None) -> Any:
    """The risk and the sparsity along one or more curves; at a single level, the limit laws."""
    if np.ndim(state.level) == 0 and not others:
        (axis,) = panels(ax)
        _density(axis, state.lasso_law, "Lasso")
        _density(axis, state.debiased_law, "debiased")
        axis.set_title(f"Limit laws at level {state.level:.3g}")
        return axis
    if not all(isinstance(other, StateEvolution) for other in others):
        raise TypeError("A state evolution can be drawn only with other state evolutions.")
    risk, sparsity = axes = panels(ax, 2, width=5.0)
    for curve in (state, *others):
        order = np.argsort(curve.level, axis=None)
        level, risks, shares = (
            np.ravel(v)[order] for v in (curve.level, curve.risk, curve.sparsity)
        )
        label = f"delta {curve.delta:g}, sigma {curve.sigma:g}, s {curve.prior.sparsity:.3g}"
        least = {"marker": "o", "markevery": [int(risks.argmin())]}
        (line,) = risk.plot(level, risks, label=label, **least)
        sparsity.plot(level, shares, color=line.get_color(), **least)
    risk.set(xscale="log", xlabel="level = √n·lam", ylabel="risk", ylim=(0, None))
    risk.set_title("Predicted risk (dot: the least on the curve)")
    risk.legend()
    sparsity.set(xscale="log", xlabel="level = √n·lam", ylabel="non-zeros / p", ylim=(0, None))
    sparsity.set_title("Predicted sparsity")
    return np.array(axes)


@draw.register
def draw_law(law: LimitLaw, ax: Any = None) -> Any:
    """The density of a limit law, with its mass at 0 in the legend."""
    (axis,) = panels(ax)
    _density(axis, law, "limit law")
    return axis


def _density(ax: Any, law: LimitLaw, label: str) -> None:
    low, high = law.ppf([0.002, 0.998])
    x = np.linspace(min(low, -law.tau), max(high, law.tau), 1001)
    mass = f" (and {law.zero_mass:.3g} at 0)" if law.threshold else ""
    ax.plot(x, law.pdf(x), label=label + mass)
    ax.set(xlabel="√n·coef", ylabel="density")
    ax.legend(loc="upper left", fontsize="small")
