"""Track points from GPX. A damaged or unfinished file gives the points that can be read."""

import io
from collections.abc import Iterator
from contextlib import suppress

lazy from lxml import etree

from tsdetect.geo.route import Fix, posix_time


def read_gpx(data: bytes) -> Iterator[Fix]:
    # gpxpy refuses a whole file for one odd field, even one that is of no use here.
    elements = etree.iterparse(
        io.BytesIO(data.lstrip()),
        tag=("{*}trkpt", "{*}trkseg"),
        recover=True,
        resolve_entities=False,
    )
    segment = 0
    with suppress(etree.XMLSyntaxError):
        for _, element in elements:
            if element.tag.endswith("trkseg"):
                segment += 1
            elif element.findtext("{*}fix", "").strip().lower() != "none":
                with suppress(ValueError):
                    north, east = (
                        float(element.get(k, "").replace(",", ".")) for k in ("lat", "lon")
                    )
                    yield Fix(posix_time(element.findtext("{*}time", "")), north, east, segment)
            element.clear()
