"""The one frame loop."""
