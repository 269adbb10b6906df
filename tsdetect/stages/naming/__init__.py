"""Name a detected sign and read its number, or decline to."""
