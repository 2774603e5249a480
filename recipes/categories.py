"""From a data frame with categories to a named table, by the group Lasso. The data are simulated.

The price depends on the district and, along a curve, on the area. The other columns are noise.
"""

import numpy as np
import pandas as pd

import spreg as sp

rng, n = np.random.default_rng(0), 400
premium = pd.Series({"centre": 40.0, "harbour": 15.0, "hills": 0.0, "outskirts": -30.0})
flats = pd.DataFrame(
    {
        "area": rng.uniform(30, 150, n),
        "floor": rng.integers(0, 9, n),
        "district": pd.Categorical(rng.choice(premium.index, n)),
        "heating": pd.Categorical(rng.choice(["gas", "electric", "wood"], n)),
    }
)
flats["price"] = (
    120 * np.log(flats["area"]) + premium[flats["district"]].to_numpy() + rng.normal(0, 10, n)
)

# A categorical column is one group: all its levels enter, or none.
model = sp.Model(sp.SquaredLoss() + sp.Group(3.0))
fit = model.fit(flats, "price", standardize=True)
print(fit.table(), end="\n\n")

# In a formula each term is one group, so the spline enters or leaves as a whole.
curved = model.fit(flats, "price ~ bs(area, df=4) + floor + district + heating", standardize=True)
print(curved.summary(), end="\n\n")

# New rows are matched by name, and encoded with the training levels and knots.
new = pd.DataFrame({"district": ["centre", "hills"], "heating": "gas", "floor": 2, "area": 80})
print(new.assign(price=curved.predict(new)))
