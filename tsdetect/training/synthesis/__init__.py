"""Rendered and augmented examples."""
