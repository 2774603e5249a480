"""P-values adjusted for the number of tests."""

import numpy as np

from spreg.arrays import Floats

CORRECTIONS = {
    "holm": "Holm",
    "bh": "Benjamini-Hochberg",
    "by": "Benjamini-Yekutieli",
    "bonferroni": "Bonferroni",
}


def adjusted(p_values: Floats, correction: str) -> Floats:
    """The adjusted p-values. A NaN stays as it is, and does not count as a test."""
    count = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:count]
    result = p_values.copy()
    if correction == "holm":
        result[order] = np.maximum.accumulate(p_values[order] * np.arange(count, 0, -1))
    elif correction == "bonferroni":
        result *= count
    else:
        from scipy.stats import false_discovery_control

        result[order] = false_discovery_control(p_values[order], method=correction)
    return np.minimum(result, 1.0)
