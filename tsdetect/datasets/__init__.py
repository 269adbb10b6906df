"""Labelled images and drawings."""
