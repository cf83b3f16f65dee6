"""Arithmetic on certainties."""

import numpy as np
from scipy.special import logit

from dicomnode.findings import Finding


def log_odds_of(certainties: list[float]) -> np.ndarray:
    return logit(np.clip(certainties, 1e-7, 1 - 1e-7))


def with_certainties(findings: list[Finding], certainties: np.ndarray) -> list[Finding]:
    """Copies, most certain first."""
    pairs = zip(findings, certainties.tolist(), strict=True)
    return sorted((each.model_copy(update={"certainty": new}) for each, new in pairs), key=lambda each: -each.certainty)
