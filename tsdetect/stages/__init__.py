"""One file per step of the detector. Arrays in, arrays out."""
