"""Cards, result folders, resuming and the cluster."""
