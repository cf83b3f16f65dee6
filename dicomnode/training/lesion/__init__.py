"""Training, calibrating and measuring the two lesion networks."""
