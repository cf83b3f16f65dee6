"""Findings in; SEG, reports, presentation state and pictures out."""
