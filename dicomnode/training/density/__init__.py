"""Training and measuring the density network."""
