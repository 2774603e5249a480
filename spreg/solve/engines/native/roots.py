"""Square-root losses and ℓ1 balls, each as a search for one number over warm weighted Lassos."""

from collections.abc import Callable

import numpy as np


def falling_root(
    f: Callable[[float], float],
    x: float,
    guess: Callable[[float, float], float],
    floor: float,
    tol: Callable[[float], float],
) -> tuple[float, bool]:
    """Where f, which is positive before its root and negative after, crosses zero above `floor`.

    The functions met here are piecewise linear, so a secant is exact once two points share a
    piece. f is last called at the point returned. The flag is False if f is negative even at
    `floor`.

    Args:
        x: Where to start.
        guess: The second point, from the first and its value.
        tol: The value of f that counts as zero at a point.
    """
    low, high, last, reach = 0.0, np.inf, None, 2.0
    x = max(x, floor)
    for _ in range(100):
        value = f(x)
        if abs(value) <= tol(x):
            return x, True
        if value < 0 and x <= floor:
            return x, False
        low, high = (x, high) if value > 0 else (low, x)
        if high - low <= 1e-15 * low:
            return x, True
        if last is None or value == last[1]:
            following = guess(x, value)
        else:
            following = x - value * (x - last[0]) / (value - last[1])
        if not low < following < high:
            following = np.sqrt(low * high) if low and high < np.inf else 4 * low or x / 100
        # A long jump would cost the warm start more than a few short ones.
        least = low or x / reach
        reach *= 2 if following < least else 1
        last, x = (x, value), max(following, least, floor)
    return x, True
