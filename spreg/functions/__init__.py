"""Convex functions in numeric form: what terms become, and all that engines and certificates see."""
