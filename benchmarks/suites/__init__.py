"""One module a suite. Each has `CASES`, a list of `Race` or `Measure`."""
