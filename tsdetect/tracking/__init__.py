"""Boxes over time become tracks."""
