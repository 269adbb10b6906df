"""Where an MPEG transport stream changes its streams, by its tables (ISO/IEC 13818-1, 2.4.4).

PyAV knows only the streams that it meets on opening a file, so each part is opened on its own.
"""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

SYNC_BYTE = 0x47
PROGRAM_LIST, PROGRAM_MAP = 0, 2  # table ids
VIDEO_TYPES = frozenset({0x01, 0x02, 0x10, 0x1B, 0x24, 0x33})
CHUNK, LONGEST_TABLE = 2**22, 2048  # bytes
MOST_PARTS = 200  # More are not recordings in a row, but two muxers' packets in turns.
MIRRORED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))

type Span = tuple[int, int]


def find_parts(path: Path, *, any_stream: bool) -> list[Span]:
    """Byte spans, split where a video stream is replaced, or else where `any_stream` changes."""
    cuts, list_offset = [0], 0
    programs: dict[bytes, set[tuple[int, int]]] = {}
    before: set[tuple[int, int]] = set()
    for offset, table in _tables(path):
        if table[0] == PROGRAM_LIST:
            list_offset, listed = offset, {table[i : i + 2] for i in range(8, len(table), 4)}
            programs = {number: programs[number] for number in programs.keys() & listed}
        elif any(kind in VIDEO_TYPES for kind, _ in _streams(table)):
            programs[table[3:5]] = set(_streams(table))
            now = set().union(*programs.values())
            replaced = any(kind in VIDEO_TYPES for kind, _ in before - now)
            if (replaced or (any_stream and before and before != now)) and list_offset > cuts[-1]:
                cuts.append(list_offset)
            before = now
    return list(pairwise([*(cuts if len(cuts) <= MOST_PARTS else [0]), path.stat().st_size]))


def _streams(table: bytes) -> Iterator[tuple[int, int]]:
    """The type and id of each stream in a program's map."""
    at = 12 + _length(table, 10)
    while at + 5 <= len(table):
        yield table[at], int.from_bytes(table[at + 1 : at + 3]) & 0x1FFF
        at += 5 + _length(table, at + 3)


def _length(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 2]) & 0xFFF


def _tables(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each intact list or map of programs, less its checksum, after its packet's offset."""
    with path.open("rb") as file:
        for start in range(0, path.stat().st_size, CHUNK):
            file.seek(start)
            chunk = file.read(CHUNK + LONGEST_TABLE)
            data = np.frombuffer(chunk + bytes(LONGEST_TABLE), np.uint8)
            # Packets may be 188, 192 or 204 bytes apart, or anywhere after damage.
            packets = np.flatnonzero(data[: min(len(chunk), CHUNK)] == SYNC_BYTE)
            packets = packets[data[packets + 1] & 0xE0 == 0x40]  # A payload starts here.
            adaptation = (data[packets + 3] & 0x20 > 0) * (data[packets + 4].astype(int) + 1)
            pointers = packets + 4 + adaptation
            tables = pointers + 1 + data[pointers]
            likely = np.isin(data[tables], (PROGRAM_LIST, PROGRAM_MAP))
            likely &= data[tables + 1] & 0xFC == 0xB0
            for packet, at in zip(packets[likely].tolist(), tables[likely].tolist(), strict=True):
                table = chunk[at : at + 3 + _length(chunk, at + 1)]
                # MPEG's CRC is zlib's with the bits mirrored.
                if zlib.crc32(table.translate(MIRRORED_BITS)) == 0xFFFFFFFF:
                    yield start + packet, table[:-4]
