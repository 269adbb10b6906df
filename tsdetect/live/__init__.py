"""A live session, and the two ways to watch one: a window and a terminal dashboard."""
