"""A model on some data as a sum of convex functions of linear maps: the problem graph."""
