"""Convex functions in numeric form: what terms become, and all that the solvers see."""
