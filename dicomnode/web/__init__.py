"""The console, the JSON API, STOW-RS, health and metrics."""
