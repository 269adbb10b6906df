"""Learning to name signs."""
