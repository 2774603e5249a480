"""Results pickled by earlier releases open, and answer as a fresh fit does.

`python tests/test_stored.py` stores this release's. Run it on the lowest dependency versions.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spreg as sp

FOLDER = Path(__file__).with_name("stored")
X = np.sin(np.arange(240.0) ** 2).reshape(30, 8)
Y = X[:, :3] @ [2.0, -1.0, 1.0] + np.cos(np.arange(30.0) ** 3)


def results():
    squared, lam = sp.SquaredLoss(), sp.Param("lam")
    family = sp.Model(squared + sp.SparseGroup(lam, np.arange(8) // 2))
    models = [
        sp.Model(squared + sp.Slope(0.05), [sp.L1Ball(2.0)]),
        sp.Model(sp.HuberLoss(1.0) + sp.L1(0.05) + sp.Fused(0.02), [sp.NonNegative()]),
        sp.Model(squared + sp.MCP(0.1)),
    ]
    fits = [model.fit(X, Y, standardize=True) for model in models]
    return fits, family.path(X, Y, n_values=4), sp.tune(family, X, Y, cv=3, n_values=4)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.pickle")), ids=lambda file: file.stem)
def test_stored_results_open_whole(file):
    (fits, path, tuned), (new_fits, new_path, new_tuned) = (
        pickle.loads(file.read_bytes()),
        results(),
    )
    for old, new in zip(
        [*fits, path[2], tuned.fit], [*new_fits, new_path[2], new_tuned.fit], strict=True
    ):
        assert old.model == new.model
        assert old.certificate.ok
        assert "certified" in str(old.summary())
        assert_allclose(old.predict(X), new.predict(X), atol=1e-5)
        assert_allclose(old.dual(old.model.loss), new.dual(new.model.loss), atol=1e-5)
        assert old.dual(old.model.penalties[0]).shape == (8,)
    assert_allclose(path.coefs.toarray(), new_path.coefs.toarray(), atol=1e-5)
    assert_allclose(tuned.table, new_tuned.table, rtol=1e-4)
    assert str(tuned.summary())


if __name__ == "__main__":
    (FOLDER / f"{sp.__version__}.pickle").write_bytes(pickle.dumps(results()))
