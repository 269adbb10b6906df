"""The frame loop, tracking, positions and the sign list."""
