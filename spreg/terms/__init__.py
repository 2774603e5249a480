"""Losses, penalties and constraints, one family a file."""
