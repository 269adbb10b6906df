"""Optimisers that know nothing of signs."""
