"""The checker: weak duality at a given primal and dual point. It trusts nothing that found them."""
