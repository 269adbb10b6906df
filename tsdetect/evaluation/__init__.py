"""Scores of a detector on labelled images."""
