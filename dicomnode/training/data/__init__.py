"""The table of labelled images, and the examples that are made from it."""
