"""Frames in from files, images and cameras; annotated video out."""
