"""Finding a dual point for a given primal one, and reading its residuals. None of it is trusted."""
