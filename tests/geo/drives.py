"""Small clips and GPS logs. Times are seconds from START, when the car is at 53 N 10 E."""

import struct
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import xor

import av
import numpy as np

from tsdetect.geo.route import METRES_PER_DEGREE
from tsdetect.survey.positions import locate
from tsdetect.survey.stored import Survey
from tsdetect.tracking.flow import STEP, FlowMeter
from tsdetect.tracking.signs import Sign

START = datetime(2026, 6, 14, 9, 30, tzinfo=UTC)
SPEED = 15


def at(second):
    return START + timedelta(seconds=float(second))


def northward(second):
    """Metres north + i east."""
    return complex(SPEED * second)


def degrees(metres):
    latitude = 53 + metres.real / METRES_PER_DEGREE
    return latitude, 10 + metres.imag / METRES_PER_DEGREE / np.cos(np.radians(53))


def gpx_text(seconds=range(11), where=northward, version="1.1", zone=UTC):
    schema = version.replace(".", "/")
    points = "\n".join(
        '<trkpt lat="{:.7f}" lon="{:.7f}">'.format(*degrees(where(second)))
        + f"<time>{at(second).astimezone(zone).isoformat()}</time></trkpt>"
        for second in seconds
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<gpx version="{version}" xmlns="http://www.topografix.com/GPX/{schema}">'
        f"<trk><name>Straße</name><trkseg>{points}</trkseg></trk></gpx>\n"
    ).replace("+00:00", "Z")


def gpx(path, *arguments, **options):
    path.write_text(gpx_text(*arguments, **options), "utf-8")
    return path


def _minutes(second):
    return 5300 + (degrees(northward(second))[0] - 53) * 60


def nmea_text(seconds=range(10), talker="GP", prefix="", kind="RMC", locked=lambda second: True):
    def sentence(second):
        place = f"{_minutes(second):.5f},N,01000.00000,E"
        body = f"{talker}{kind},{at(second):%H%M%S}.00," + (
            f"{place},1,08,0.9,20.0,M,46.9,M,,"
            if kind == "GGA"
            else f"A,{place},29.2,0.0,140626,,,A"
        )
        body = body if locked(second) else f"{talker}RMC,,V,,,,,,,,,,N"
        return f"{prefix}${body}*{reduce(xor, body.encode()):02X}\r\n"

    return "".join(map(sentence, seconds))


def clip(path, header=0, seconds=10, pictures=None, tags=()):
    """One frame a second. `header` is what the camera's clock read, or None."""
    pictures = pictures or [np.zeros((16, 16, 3), "u1")] * seconds
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"} if tags else {}) as file:
        file.metadata.update(tags)
        if header is not None:
            file.metadata["creation_time"] = at(header).isoformat()
        height, width = pictures[0].shape[:2]
        codec = "libx264" if path.suffix == ".TS" else "mpeg4"
        stream = file.add_stream(codec, 1, width=width, height=height)
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(stream.encode())
    return path


def novatek_fix(second):
    moment = at(second)
    date = moment.hour, moment.minute, moment.second, moment.year - 2000, moment.month, moment.day
    return struct.pack("<6I4s4f", *date, b"ANE", _minutes(second), 1000, 29.2, 0)


def with_fixes(path, seconds):
    """Add dated fixes to an MP4 as Novatek cameras do: in `free` boxes, indexed in `moov`."""

    def box(kind, content):
        return struct.pack(">I4s", len(content) + 8, kind) + content

    data = path.read_bytes()
    moov = data.rindex(b"moov") - 4
    index, body = struct.pack(">2I", 0x101, len(seconds)), data[:moov]
    for second in seconds:
        block = box(b"free", (b"GPS L" + bytes(35) + novatek_fix(second)).ljust(200, b"\0"))
        index, body = index + struct.pack(">2I", len(body), len(block)), body + block
    path.write_bytes(body + box(b"moov", box(b"gps ", index) + data[moov + 8 :]))
    return path


def sign(**fields):
    return Sign(**{"family": "stop", "name": None, "score": 0.9, "picture": b""} | fields)


def located(video, track=None, offset=None, others=None, times=(4.5,), **fields):
    """The survey of a clip with a sign last seen at each of `times`, and the notes on it."""
    survey = Survey(source=str(video), signs=[sign(last_time=t) for t in times], end=9, **fields)
    return survey, locate(survey, video, track, offset, others or {})


def second_of(survey, index=0):
    """When the northward car was where it last saw this sign."""
    latitude = survey.signs[index].camera_latitude
    return latitude and round((latitude - 53) * METRES_PER_DEGREE / SPEED, 1)


def flow_of(frames):
    meter = FlowMeter()
    steps = [meter.add(image, time) for image, time in frames]
    return np.array([step for step in steps if step is not None], STEP)


def town(seed, seconds):
    """Metres, each tenth of a second, of a drive with turns and stops."""
    random = np.random.default_rng(seed)
    speed, turning = [], []
    while len(speed) < 10 * seconds + 100:
        straight, turn = random.integers(50, 250), random.choice([-1, 1]) * random.uniform(0.5, 1.6)
        stop = random.integers(40, 150) * (random.random() < 0.3)
        speed += [random.uniform(8, 14)] * straight + [0] * stop + [6] * 40
        turning += [0] * (straight + stop) + [turn / 40] * 40
    return np.cumsum(np.array(speed) / 10 * np.exp(1j * np.cumsum(turning)))


def steps_of(metres, start, seconds):
    """What a camera would measure along `metres`, from `start`."""
    moves = np.diff(metres[10 * start : 10 * (start + seconds) + 4 : 2])
    headings = np.unwrap(
        np.angle(moves[np.maximum.accumulate(np.arange(len(moves)) * (moves != 0))])
    )
    turns = 0.6 * np.diff(headings)
    return [
        (index / 5, (index + 1) / 5, float(turn), float(abs(turn) + abs(move) / 150))
        for index, (turn, move) in enumerate(zip(turns, moves, strict=False))
    ]
