"""Analysing files on disk, with no node and no config."""
