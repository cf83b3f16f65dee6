"""Training and measuring the calcification network."""
