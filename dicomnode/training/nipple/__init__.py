"""Training and measuring the nipple network."""
