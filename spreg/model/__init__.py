"""The user's door: compose a model, then fit it, trace it, certify it or look inside."""

from spreg.model.model import Model

__all__ = ["Model"]
