"""Learning the convolutional pipeline. Only this package imports PyTorch."""
