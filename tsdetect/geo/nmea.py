"""Fixes from an NMEA 0183 log of any talker. Cameras put their own text between the sentences."""

import math
import re
from collections.abc import Iterator
from datetime import datetime

lazy import pynmea2

from tsdetect.geo.route import Fix


def read_nmea(data: bytes) -> Iterator[Fix]:
    """Sentences without a lock are kept, with no position: they show how long the log ran."""
    text = data.replace(b"\0", b"")  # padding, or the other half of UTF-16
    kind = b"RMC" if b"RMC," in text else b"GGA"  # Only RMC has a date.
    for found in re.finditer(rb"\$[A-Z]{2}%b,[\w.,+-]{,120}(\*\w\w)?" % kind, text):
        try:
            sentence = pynmea2.parse(found[0].decode())
            dated = kind == b"RMC" and sentence.is_valid
            moment = dated and datetime.combine(sentence.datestamp, sentence.timestamp)
            whole = sentence.is_valid and sentence.lat_dir and sentence.lon_dir
            place = (sentence.latitude, sentence.longitude) if whole else ()
            yield Fix(moment.timestamp() if moment else math.nan, *place)
        except ValueError, TypeError:
            yield Fix(math.nan)
