"""The running node: intake, workers, study closing, delivery and retention, wired together."""
