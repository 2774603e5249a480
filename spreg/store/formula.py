"""A formula's encoding as plain values, so that no object of formulaic's is stored."""

from typing import Any

from spreg.store.kind import Named


def split(encoder: Any) -> Named:
    return {**outline(encoder.spec), **vars(encoder)}


def outline(spec: Any) -> Named:
    """The terms of a `ModelSpec`, and what they learnt from the training rows."""
    terms = [[(f.expr, f.eval_method.value) for f in term.factors] for term in spec.formula]
    # Contrasts are made again from the term's text and its categories.
    factors = {
        factor: (kind.value, {key: value for key, value in state.items() if key != "contrasts"})
        for factor, (kind, state) in spec.encoder_state.items()
    }
    return {"terms": terms, "transforms": spec.transform_state, "factors": factors}


def build(cls: Any, attributes: Named) -> Any:
    from formulaic.parser.types import Factor, Term

    terms = [
        Term([Factor(text, eval_method=method) for text, method in factors])
        for factors in attributes.pop("terms")
    ]
    factors = {
        factor: (Factor.Kind(kind), state)
        for factor, (kind, state) in attributes.pop("factors").items()
    }
    return cls.from_learnt(terms, attributes.pop("transforms"), factors, **attributes)
