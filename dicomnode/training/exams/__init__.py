"""Measuring and setting thresholds on whole exams, with no masks."""
