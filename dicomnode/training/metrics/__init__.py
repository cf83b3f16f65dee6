"""Figures, their intervals and their plots."""
