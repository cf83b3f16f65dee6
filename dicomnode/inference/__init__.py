"""Model files, the networks, and the engines that run them."""
