"""The one trainer, its recipes and its starting weights."""
