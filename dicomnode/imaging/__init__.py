"""Pixels and millimetres: resampling, outlines, the breast and band normalisation."""
