"""Frames in, from files, cameras and images, and annotated video out."""

# On Linux `cv2.imshow` hangs if PyAV was loaded first, so this package fixes the order.
import cv2  # noqa: F401
