"""Whether a window can be opened. Where one cannot, OpenCV's Qt aborts the whole process."""

import os
import subprocess
import sys

import cv2

PROBE = (
    "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
    "import cv2; cv2.namedWindow('tsdetect')"
)
PROBE_SECONDS = 15


def why_no_window() -> str | None:
    if not cv2.currentUIFramework():
        return "this OpenCV is headless (replace opencv-python-headless with opencv-python)"
    if sys.platform != "linux":
        return None
    display = os.environ.get("DISPLAY")
    if not display:
        return "there is no display"
    # A display may be named yet gone, refuse us, or lack a library: let a child find out.
    try:
        command = [sys.executable, "-P", "-c", PROBE]
        subprocess.run(command, capture_output=True, timeout=PROBE_SECONDS, check=True)
    except subprocess.SubprocessError:
        return f"display {display} cannot be opened (is it running, and is libsm6 installed?)"
    return None
