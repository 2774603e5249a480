"""Every number that decides whether a certificate passes. The manual derives each one's place."""

# The default bound on the relative duality gap.
DEFAULT_TOL = 1e-6
# A sum that cancels to this share of its own terms counts as zero.
ROUNDING = 1e-13
# The same for the argument of a kink, and for an entry of X before it is centred.
ENTRY_ROUNDING = 2e-15
# A constraint holds if it is broken by no more than this share of its own terms.
FEASIBLE = 1e-10
# The terms of a sum count as at most this many times its typical size. So enormous coefficients
# or multipliers that cancel each other cannot pass off a real error as rounding.
MOST_CANCELLATION = 1e8
# Residuals whose length is under this share of the response's spread are a perfect fit, and count
# as zero.
PERFECT_FIT = 3e-11
# The floor under the objective of such a fit, as a share of the objective at the baseline.
PERFECT_FIT_FLOOR = 1e-6
# Residuals count as at least this share of the response's spread, where they serve as a scale.
LEAST_EFFECT = 1e-4
# The floor under a loss that is not of the residuals, as a share of its gradient at the baseline.
LIKELIHOOD_FLOOR = 1e-12
# Or, with a penalty, as a share of that at the same coefficients with scrambled signs:
# where every term has a gradient or a prox, and where a conic solver's digits must do.
PENALTY_FLOOR = {True: 1e-7, False: 1e-5}
# The loss's own gap is relative to the loss, plus these shares of the objective at the point and
# at the baseline.
LEAST_LOSS_SHARE = 1e-4
LEAST_NULL_SHARE = 1e-2
# Under a robust loss, residuals count in the response's spread up to this many times their median.
OUTLYING = 10.0
# What evaluating a user's expression may lose, as a share of its value.
EVALUATION_ERROR = 1e-15
# A concave penalty's derivative must match the chords of its value to this share of its slope at 0.
SLOPE_MISMATCH = 1e-6
# A matrix that a user declares semidefinite may have eigenvalues of the wrong sign up to this
# share of its diagonal.
SEMIDEFINITE = 1e-10
