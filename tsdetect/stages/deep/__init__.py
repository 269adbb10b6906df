"""The stages of the deep cascade that the SIFT cascade lacks."""
