"""The two ways to a GPS receiver: gpsd, and NMEA 0183 on a serial port."""

import json
import os
import re
import socket
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

lazy import serial

from tsdetect.errors import UsageError, without_secrets
from tsdetect.geo.nmea import read_nmea
from tsdetect.geo.route import Fix, posix_time

GPSD_PORT, USUAL_BAUD = 2947, 9600
CONNECT_SECONDS, READ_SECONDS = 3.0, 0.2
LONGEST_LINE = 2**16


class Link(ABC):
    """Every fault is an `OSError`. `why_silent` tells why an open link may give no position."""

    label: str
    why_silent: str
    remedy: str
    _connection: socket.socket | serial.Serial
    _unfinished = b""

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def _receive(self) -> bytes:
        """What has arrived, or nothing after `READ_SECONDS`."""

    @abstractmethod
    def _fixes(self, line: bytes) -> Iterator[Fix]: ...

    def read(self) -> Iterator[Fix]:
        *lines, self._unfinished = (self._unfinished[-LONGEST_LINE:] + self._receive()).split(b"\n")
        for line in lines:
            yield from self._fixes(line)

    def close(self) -> None:
        self._connection.close()
        self._unfinished = b""

    def explain(self, error: OSError) -> str:
        """pyserial's own message repeats the path and the number."""
        cause = (
            os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        )
        return f"{cause}. {self.remedy}"


class Gpsd(Link):
    """The protocol is that of gpsd_json(5)."""

    why_silent = "gpsd has no receiver, or the receiver sees too few satellites"
    remedy = "Start gpsd, or give --gps the receiver's serial port."

    def __init__(self, host: str, port: int) -> None:
        self.label, self._address = f"gpsd at {host}:{port}", (host.strip("[]"), port)

    def open(self) -> None:
        self._connection = socket.create_connection(self._address, CONNECT_SECONDS)
        self._connection.sendall(b'?WATCH={"enable":true,"json":true};\n')
        self._connection.settimeout(READ_SECONDS)

    def _receive(self) -> bytes:
        try:
            if data := self._connection.recv(LONGEST_LINE):
                return data
        except TimeoutError:
            return b""
        raise ConnectionResetError

    def _fixes(self, line: bytes) -> Iterator[Fix]:
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            report = json.loads(line)
            if report["class"] == "TPV" and report["mode"] >= 2:  # Below that there is no fix.
                yield Fix(posix_time(report["time"]), float(report["lat"]), float(report["lon"]))


class SerialPort(Link):
    _connection: serial.Serial
    remedy = "Check the port's name, that you may use it, and that gpsd does not hold it."

    def __init__(self, port: str, baud: int) -> None:
        self.label, self._baud = port, baud
        self.why_silent = f"it sends no RMC sentence at {baud} baud; try {port}@4800 or @38400"

    def open(self) -> None:
        self._connection = serial.Serial(self.label, self._baud, timeout=READ_SECONDS)

    def _receive(self) -> bytes:
        return self._connection.read(self._connection.in_waiting or 1)

    def _fixes(self, line: bytes) -> Iterator[Fix]:
        if b"RMC," in line:
            self.why_silent = "the receiver sees too few satellites"
            yield from read_nmea(line)


def find_link(address: str) -> Link:
    """Nothing is opened yet."""
    address = re.sub(r"^(?=[\w.-]+:[0-9]+$)", "gpsd://", address.strip())
    host = r"\[[\w:]+\]|[\w-]{1,63}(?:\.[\w-]{1,63})*"
    if found := re.fullmatch(rf"gpsd(?:://({host})?(?::([0-9]{{1,5}}))?/?)?", address):
        if (port := int(found[2] or GPSD_PORT)) < 2**16:
            return Gpsd(found[1] or "localhost", port)
    elif found := re.fullmatch(r"(?!\w+://)([^@]+)(?:@([1-9][0-9]{2,6}))?", address):
        return SerialPort(found[1], int(found[2] or USUAL_BAUD))
    raise UsageError(
        f"--gps {without_secrets(address) if '://' in address else address}: give gpsd, "
        "gpsd://HOST:PORT, or a serial port such as /dev/ttyACM0, /dev/ttyUSB0@4800 or COM3."
    )
