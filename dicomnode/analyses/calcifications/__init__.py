"""Clusters of microcalcifications."""
