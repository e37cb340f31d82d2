"""The KEMLP paper's theory: closed-form weights, and bounds on a weighted vote's accuracy."""

from kemlp.theory.bounds import (
    Rates,
    Vote,
    closed_form,
    corollary_1,
    error_correlations,
    lemma_1,
    main_alone,
    majority,
    theorem_1,
    theorem_2,
)

__all__ = [
    "Rates",
    "Vote",
    "closed_form",
    "corollary_1",
    "error_correlations",
    "lemma_1",
    "main_alone",
    "majority",
    "theorem_1",
    "theorem_2",
]
