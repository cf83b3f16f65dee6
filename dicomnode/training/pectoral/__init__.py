"""Training and measuring the pectoral network."""
