"""Signs as they come: events, cameras and GPS receivers, and a window and a dashboard on them."""
