"""Engines: each solves a problem of working-set size, and none is trusted."""
