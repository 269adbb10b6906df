"""Checking a sign list in the browser."""
