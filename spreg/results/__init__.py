"""What fits return. Results hold plain arrays: no CVXPY object and no copy of X."""
