"""Where a sign stands: the camera, its path, and the bearings from it."""
