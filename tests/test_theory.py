from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm

from spreg import L1, Model, SquaredLoss, datasets, theory
from spreg.theory import BernoulliGaussian, Empirical, PointMasses, state_evolution

SPARSE = BernoulliGaussian(0.1)


def digits(text):
    """Equal to a printed value, to half a unit of its last digit."""
    return pytest.approx(float(text), abs=0.5 * 10.0 ** Decimal(text).as_tuple().exponent, rel=0)


def soft(x, t):
    return np.sign(x) * np.maximum(np.abs(x) - t, 0)


@pytest.mark.parametrize(
    ("delta", "s", "sigma", "level", "expected"),
    [
        (0.8, 0.1, 0.2, 0.1, "0.25730 0.11695 0.020964 0.43639 0.017316"),
        (0.8, 0.1, 0.2, 0.25, "0.24410 0.17774 0.015669 0.21748 0.013341"),
        (0.8, 0.1, 0.2, 0.8, "0.30287 0.28538 0.041385 0.046199 0.046062"),
        (0.4, 0.1, 0.2, 0.2, "0.31635 0.14449 0.024031 0.21730 0.024338"),
        (0.8, 0.3, 0.2, 0.2, "0.33916 0.17415 0.060022 0.38922 0.029250"),
        (2, 0.1, 0.5, 0.5, "0.52947 0.45000 0.060680 0.30018 0.027548"),
    ],
)
def test_worked_fixed_points(delta, s, sigma, level, expected):
    state = state_evolution(delta, sigma, level, BernoulliGaussian(s))
    found = [state.tau, state.beta, state.risk, state.sparsity, state.prediction_error]
    assert found == [digits(value) for value in expected.split()]


@pytest.mark.parametrize(
    ("delta", "alpha_min", "s_max", "mmse", "best"),
    [
        (0.2, "0.86937", "0.048660", "0.050015", "0.054536"),
        (0.4, "0.52484", "0.13493", "0.017254", "0.024020"),
        (0.8, "0.13660", "0.45865", "0.011042", "0.015491"),
        (2, "0.000000", None, "0.0090281", "0.012442"),
    ],
)
def test_worked_limits(delta, alpha_min, s_max, mmse, best):
    assert theory.alpha_min(delta) == digits(alpha_min)
    assert s_max is None or theory.s_max(delta) == digits(s_max)
    assert theory.mmse(delta, 0.2, SPARSE) == digits(mmse)
    assert theory.best_level(delta, 0.2, SPARSE).risk == digits(best)


def test_worked_minimax_and_dense_mmse():
    assert theory.mmse(0.8, 0.2, BernoulliGaussian(0.3)) == digits("0.046710")
    assert theory.mmse(0.8, 0.2, BernoulliGaussian(1)) == digits("0.28163")
    worst = theory.minimax(0.8, 0.2, 0.3)
    assert worst.alpha == digits("0.68448") and worst.denoising_risk == digits("0.64557")
    assert worst.level == digits("0.060146") and worst.risk == digits("0.13377")
    assert theory.s_max(1) == 1


def test_huge_signals_attain_the_minimax_risk():
    worst = theory.minimax(0.8, 0.2, 0.3)
    best = theory.best_level(0.8, 0.2, PointMasses([0, 1e4], [0.7, 0.3]))
    assert (best.level, best.risk) == pytest.approx((worst.level, worst.risk), rel=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from([0.01, 0.3, 0.999, 1, 1.001, 50]),
    st.floats(-3, 1),
    st.floats(-3, 2),
    st.floats(0, 1),
)
def test_the_fixed_point_holds_everywhere(delta, log_sigma, log_level, s):
    sigma, level = 10**log_sigma, 10**log_level
    state = state_evolution(delta, sigma, level, BernoulliGaussian(s))
    tau, alpha = state.tau, level / state.beta
    V = 1 + tau**2
    w = alpha * tau / np.sqrt(V)

    def H(a):
        return (1 + a * a) * norm.sf(a) - a * norm.pdf(a)

    risk = 2 * (1 - s) * tau**2 * H(alpha) + s * (1 + 2 * V * H(w) - 4 * norm.sf(w))
    sparsity = 2 * (1 - s) * norm.sf(alpha) + 2 * s * norm.sf(w)
    assert tau**2 == pytest.approx(sigma**2 + risk / delta, rel=1e-7)
    assert state.beta == pytest.approx(tau * (1 - sparsity / delta), rel=1e-6)


@pytest.mark.parametrize(
    "prior",
    [PointMasses([-2, 0, 0.5], [0.1, 0.7, 0.2]), theory.Prior([0, 1], [0, 0.5], [0.8, 0.2])],
)
def test_other_priors_match_quadrature(prior):
    state = state_evolution(0.6, 0.3, 0.4, prior)
    z = np.linspace(-8, 8, 4001)
    mass = norm.pdf(z) * (z[1] - z[0])
    risk = 0
    for mean, sd, weight in zip(prior.means, prior.sds, prior.weights, strict=True):
        theta = (mean + sd * z[::20])[:, None]
        error = soft(theta + state.tau * z, state.alpha * state.tau) - theta
        risk += weight * 20 * mass[::20] @ error**2 @ mass
    assert state.risk == pytest.approx(risk, rel=1e-5)
    assert state.tau**2 == pytest.approx(0.3**2 + state.risk / 0.6)


def test_limits_with_closed_forms():
    assert state_evolution(2, 0.5, 1e-9, SPARSE).risk == pytest.approx(0.25 / (1 - 1 / 2))
    assert state_evolution(0.5, 0.5, 1e6, SPARSE).risk == pytest.approx(0.1)
    assert state_evolution(0.5, 0.5, 1e-9, SPARSE).sparsity == pytest.approx(0.5)
    quiet, quieter = (state_evolution(0.8, s, s, SPARSE).risk / s**2 for s in (1e-7, 1e-9))
    assert quiet == pytest.approx(quieter, rel=1e-5)


@pytest.mark.parametrize("level", [1e-3, 1, 10])
def test_point_masses_that_dwarf_the_noise(level):
    # Every signal passes the threshold, so tau is proportional to the level.
    state = state_evolution(1, 1e-8, level, PointMasses([0, 1e3], [0.5, 0.5]))
    assert state.tau**2 == pytest.approx(state.risk)
    assert level == pytest.approx(state.alpha * state.tau * (0.5 - norm.sf(state.alpha)))


def test_a_curve_equals_its_points():
    levels = np.geomspace(0.01, 5, 100)
    curve = state_evolution(0.8, 0.2, levels, SPARSE)
    for i in (0, 41, 99):
        assert curve[i].risk == pytest.approx(state_evolution(0.8, 0.2, levels[i], SPARSE).risk)
    assert isinstance(curve[3].tau, float) and (np.diff(curve.sparsity) < 0).all()
    assert 0 <= curve.risk.min() - theory.best_level(0.8, 0.2, SPARSE).risk < 1e-5
    assert state_evolution(0.8, 0.2, levels.reshape(4, 25), SPARSE).risk.shape == (4, 25)


def test_the_empirical_law_of_quantiles_is_nearly_bernoulli_gaussian():
    prior = Empirical(datasets.bernoulli_gaussian(20_000, 0.1, 1 / 20, quantiles=True), n=400)
    levels = np.linspace(0.1, 1, 40)
    risks = [state_evolution(0.8, 0.2, levels, law).risk for law in (prior, SPARSE)]
    assert_allclose(*risks, rtol=1e-3)


@pytest.mark.parametrize("delta", [0.1, 1, 3])
def test_gaussian_mmse_is_that_of_ridge(delta):
    b = 1 - 0.25 - 1 / delta
    variance = (-b + np.sqrt(b * b + 1)) / 2
    assert theory.mmse(delta, 0.5, BernoulliGaussian(1)) == pytest.approx(variance / (1 + variance))


def test_binary_mmse_solves_its_own_equation():
    risk = theory.mmse(1.5, 0.6, PointMasses([-1, 1]))
    snr = 1 / (0.36 + risk / 1.5)
    overlap = quad(lambda z: norm.pdf(z) * np.tanh(snr + np.sqrt(snr) * z), -10, 10)[0]
    assert risk == pytest.approx(1 - overlap)
    assert theory.mmse(1.5, 0.6, PointMasses([3])) == pytest.approx(0, abs=1e-12)


def test_mmse_jumps_between_roots_at_the_phase_transition():
    # Both settings have a root of large risk, where iterating the equation from above would stop.
    assert theory.mmse(0.19, 0.002, SPARSE) < 1e-5
    assert theory.mmse(0.15, 0.002, SPARSE) > 1e-2


@pytest.mark.parametrize("which", ["lasso_law", "debiased_law"])
def test_laws_agree_with_their_samples(which):
    law = getattr(state_evolution(0.8, 0.2, 0.25, PointMasses([-1, 0, 2], [0.1, 0.7, 0.2])), which)
    draws = law.sample(400_000)
    x = np.array([-1, -0.1, 0, 0.2, 1.8])
    assert_allclose(law.cdf(x), (draws[:, None] <= x).mean(axis=0), atol=0.003)
    assert_allclose(law.excess(x), np.maximum(draws[:, None] - x, 0).mean(axis=0), atol=0.005)
    assert law.zero_mass == pytest.approx(np.mean(draws == 0), abs=0.003)
    assert law.second_moment == pytest.approx(np.mean(draws**2), rel=0.01)
    assert quad(law.pdf, -6, 6, points=[0])[0] == pytest.approx(1 - law.zero_mass)
    assert_allclose(law.ppf(law.cdf(x)), x, atol=1e-9)


def test_wasserstein_against_closed_forms_and_quantile_matching():
    normal = theory.LimitLaw(PointMasses([1.0]), 2.0, 0.0)
    assert theory.wasserstein([2, 2], normal, n=4) == pytest.approx(np.hypot(3, 2))
    law = state_evolution(0.8, 0.2, 0.25, SPARSE).lasso_law
    coef = np.array([0, 0, -0.7, 0, 0.1, 0, 1.2, 0])
    matched = np.repeat(np.sort(coef), 20_000) - law.ppf((np.arange(160_000) + 0.5) / 160_000)
    assert theory.wasserstein(coef, law, n=1) == pytest.approx(np.sqrt(np.mean(matched**2)), 1e-3)


def test_simulated_lassos_follow_the_prediction():
    n, p = 800, 1000
    state = state_evolution(n / p, 0.2, 0.25, SPARSE)
    lasso = Model(SquaredLoss() + L1(theory.convert_level(n, level=0.25)))
    wrong = state_evolution(n / p, 0.2, 1.0, SPARSE)
    seen, distances, rng = [], [], np.random.default_rng(0)
    for seed in range(16):
        data = datasets.make_regression(
            n, p, 100, sigma=0.2, signal="bernoulli_gaussian", quantiles=True, random_state=seed
        )
        fit = lasso.fit(data.X, data.y, fit_intercept=False)
        coef = fit.coef
        error, residual = coef - data.coef, data.y - data.X @ coef
        fitted = np.mean((data.X @ error) ** 2)
        seen.append([error @ error, np.mean(coef != 0), residual.std(), fitted])
        ideal = soft(rng.normal(np.sqrt(n) * data.coef, state.tau), state.alpha * state.tau)
        distances.append([theory.wasserstein(fit, law) for law in (state, wrong)])
        distances[-1].append(theory.wasserstein(ideal, state, n=1))
    predicted = [state.estimation_error, state.sparsity, state.beta, state.prediction_error]
    assert_allclose(np.mean(seen, axis=0), predicted, rtol=0.05)

    # Even p exact draws from the law lie at some distance from it: that is the yardstick.
    to_right, to_wrong, of_ideal = np.mean(distances, axis=0)
    assert to_right == pytest.approx(of_ideal, rel=0.15) and to_wrong > 2 * of_ideal
    debiased = coef + data.X.T @ residual / (n - np.count_nonzero(coef))
    assert theory.wasserstein(debiased, state.debiased_law, n) < 0.04
    near = theory.joint_wasserstein(fit, data.coef, state)
    assert near < 0.5 * theory.joint_wasserstein(fit, data.coef[::-1], state)


def test_convert_level():
    assert theory.convert_level(400, level=2) == 0.1
    assert_allclose(theory.convert_level(400, lam=[0.1, 0.2]), [2, 4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: state_evolution(0, 0.2, 1, SPARSE), "delta must lie"),
        (lambda: state_evolution(1, 0, 1, SPARSE), "sigma must lie"),
        (lambda: state_evolution(1, 1, [1, np.nan], SPARSE), "level must be"),
        (lambda: state_evolution(1, 1, 0, SPARSE), "level must be"),
        (lambda: state_evolution(1, 1, 1, 0.1), "prior must be"),
        (lambda: state_evolution(1, 1, [1, 2], SPARSE).lasso_law, "one level"),
        (lambda: state_evolution(1, 1, 1, SPARSE).lasso_law.ppf(1), "between 0 and 1"),
        (lambda: BernoulliGaussian(1.2), "s must lie"),
        (lambda: PointMasses([0, 1], [0.5, 0.6]), "sum to 1"),
        (lambda: PointMasses([0, 1], [1.5, -0.5]), "negative"),
        (lambda: PointMasses([0, 1], [1]), "one weight"),
        (lambda: Empirical([], 5), "non-empty"),
        (lambda: theory.s_max(2), "delta ≤ 1"),
        (lambda: theory.minimax(0.8, 0.2, 0.5), "s_max = 0.45865"),
        (lambda: theory.minimax(0.8, 0.2, theory.s_max(0.8)), "not below"),
        (lambda: theory.best_level(1, 1, BernoulliGaussian(0)), "no signal"),
        (lambda: theory.convert_level(4, level=1, lam=1), "exactly one"),
        (lambda: theory.wasserstein([1.0], None), "need n"),
        (lambda: theory.joint_wasserstein(np.ones(4001), None, None, 5), "at most 4000"),
    ],
)
def test_out_of_range_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
