"""Training the network that draws tight outlines."""
