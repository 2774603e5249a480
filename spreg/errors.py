"""What can go wrong with a well-formed model."""

from typing import Any

from spreg.store.pickling import storable


@storable
class NotCertifiedError(RuntimeError):
    """No engine reached an answer that passes the certificate.

    Attributes:
        fit: The best attempt, whose `certificate` says what is wrong with it; None if no engine
            returned a point at all.
    """

    def __init__(self, message: str, fit: Any = None) -> None:
        super().__init__(message)
        self.fit = fit


@storable
class InfeasibleError(ValueError):
    """No coefficients satisfy all the constraints.

    Attributes:
        terms: Terms that conflict, none of which can be left out of the conflict.
    """

    def __init__(self, message: str, terms: tuple[Any, ...] = ()) -> None:
        super().__init__(message)
        self.terms = terms


@storable
class UnboundedError(ValueError):
    """The objective keeps falling as coefficients grow, so there is no optimum.

    Attributes:
        path: From a path, its part before the first such value; None if there is none.
    """

    path: Any = None
