"""Losses on logits of shape (samples, rows, columns)."""

import torch
from torch import Tensor
from torch.nn import functional as F


def logistic(logits: Tensor, target: Tensor, negative_weight: float) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, target, weight=target + (1 - target) * negative_weight)


def silenced(logits: Tensor, ignored: Tensor) -> Tensor:
    """Where the truth is unknown, the target is background and so is this, which costs and teaches nothing."""
    return torch.where(ignored > 0, -30.0, logits)


def soft_dice(logits: Tensor, target: Tensor, counted: Tensor) -> Tensor:
    """One minus Dice, averaged over the samples that are counted."""
    probability = logits.sigmoid()
    dice = (2 * (probability * target).sum((1, 2)) + 1) / ((probability + target).sum((1, 2)) + 1)
    return ((1 - dice) * counted).sum() / counted.sum().clamp(min=1)


def centres(logits: Tensor, bumps: Tensor, lesion: Tensor) -> Tensor:
    """A focal loss on a bump at each lesion's centre, plus what FROC scores: a patch's best true and false peak."""
    cross_entropy = F.binary_cross_entropy_with_logits(logits, bumps, reduction="none")
    dense = (cross_entropy * (logits.sigmoid() - bumps) ** 2).sum() / bumps.sum().clamp(min=20)
    core, elsewhere = bumps > 0.5, (bumps < 0.02) & (lesion < 0.05)
    true_peak, false_peak = (torch.where(area, logits, -30.0).amax((1, 2)) for area in (core, elsewhere))
    peaks = F.softplus(-true_peak) * core.any((1, 2)) + F.softplus(false_peak)
    return 2 * dense + 0.5 * peaks.mean()
