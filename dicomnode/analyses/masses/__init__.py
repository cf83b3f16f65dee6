"""Soft-tissue lesions."""
