"""`tsdetect run`."""


def run() -> None:
    """Detect signs in video files, images, or folders of either."""
    raise NotImplementedError
