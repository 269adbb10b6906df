"""Render the sample drive: python -m samples.render PICTOGRAM_FOLDER"""

import argparse
import json
from fractions import Fraction
from pathlib import Path

import av

from samples.mounted import MountedDrive
from samples.painter import MountedPainter, Painter
from samples.world import START, Drive, RoadSign

SAMPLE = Drive(
    [
        RoadSign("regulatory--maximum-speed-limit-50--g1", 24, 3.0, 2.4),
        RoadSign("regulatory--priority-road--g1", 46, 3.0, 2.4, 0.85),
        RoadSign("warning--children--g1", 68, 3.0, 3.1, 0.9),
        RoadSign("regulatory--maximum-speed-limit-30--g1", 68, 3.0, 2.28),
        RoadSign("regulatory--no-entry--g1", 88, -6.3, 2.4),
        RoadSign("regulatory--yield--g1", 106, 3.0, 3.1, 0.9),
        RoadSign("regulatory--roundabout--g1", 106, 3.0, 2.28),
        RoadSign("regulatory--stop--g1", 130, 3.0, 2.4, 0.85),
    ],
    seconds=10,
    speed=13,
    seed=4,
    bumps=0.5,
)
CREDIT = "Rendered by tsdetect. Sign pictograms (c) 2015 Mapillary, MIT licence."


def render(drive: Drive, pictograms: Path, video: Path, preset: str = "slow") -> None:
    """Write the video, and its GPX track beside it."""
    painter = (MountedPainter if isinstance(drive, MountedDrive) else Painter)(drive, pictograms)
    with av.open(str(video), "w", options={"movflags": "+faststart"}) as container:
        container.metadata.update(creation_time=f"{START:%Y-%m-%dT%H:%M:%SZ}", comment=CREDIT)
        options = {"crf": "24", "preset": preset}
        stream = container.add_stream("libx264", Fraction(drive.rate), options)
        stream.cctx.width, stream.cctx.height = drive.size
        stream.cctx.colorspace = 6  # BT.601, which the conversion from BGR uses
        for time in drive.times:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(painter.frame(time), "bgr24")))
        container.mux(stream.encode())
    video.with_suffix(".gpx").write_text(drive.gpx())


def true_boxes(drive: Drive, smallest: float = 12) -> str:
    """One line a frame, shaped like detections.jsonl."""
    lines = []
    for frame, time in enumerate(drive.times):
        signs = [
            {
                "box": [round(edge, 1) for edge in box],
                "family": drive.signs[index].family,
                "name": drive.signs[index].name,
                "track": index + 1,
            }
            for index, box in drive.boxes(time).items()
            if box[2] - box[0] >= smallest
        ]
        lines.append(json.dumps({"frame": frame, "time": round(time, 3), "detections": signs}))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictograms", type=Path, help="folder of Mapillary's sign SVGs")
    here = Path(__file__).parent
    render(SAMPLE, parser.parse_args().pictograms, here / "drive.mp4")
    (here / "drive.truth.jsonl").write_text(true_boxes(SAMPLE))
