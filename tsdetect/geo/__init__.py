"""GPS tracks and clocks."""
