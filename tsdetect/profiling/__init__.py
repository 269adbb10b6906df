"""Where the milliseconds go."""
