"""The number on a sign, read digit by digit, and the names that have one.

The network fills slots: four digits from the left, how many of them follow the decimal mark (or
the mark of feet), and the unit. No slot stands for a whole number, so any number can be read.
"""

import re
from typing import NamedTuple

import numpy as np

from tsdetect.results import Unit

DIGITS, BLANK = 4, 10
UNITS: tuple[Unit | None, ...] = (None, "km/h", "mph", "m", "ft", "t", "%")
NO_NUMBER = len(UNITS)  # In the slot of the unit.
SLOTS = (*DIGITS * [BLANK + 1], 3, NO_NUMBER + 1)  # The choices in each.
STARTS = np.cumsum((0, *SLOTS[:-1]))
SURE_UNIT = 0.9
FASTEST = 160

type Units = tuple[Unit | None, ...]

SPEED: Units = (None, "km/h", "mph")
LENGTH: Units = ("m", "ft")
# The units that each name's number can have. `N` in a name stands for the number.
MEASURES: dict[str, Units] = {
    name: units
    for units, names in {
        SPEED: """
            regulatory--maximum-speed-limit-N regulatory--maximum-speed-limit-led-N
            regulatory--end-of-maximum-speed-limit-N regulatory--end-of-maximum-speed-limit
            regulatory--truck-speed-limit-N regulatory--night-speed-limit-N
            regulatory--speed-limit-zone regulatory--end-of-speed-limit-zone
            regulatory--advisory-maximum-speed-limit warning--reduced-maximum-speed-limit
            information--end-of-advisory-maximum-speed-limit-N
            information--minimum-speed-N information--end-of-minimum-speed-N
            complementary--maximum-speed-limit-N complementary--advisory-exit-or-ramp-speed""",
        LENGTH: """
            regulatory--height-limit regulatory--width-limit regulatory--length-limit
            warning--height-restriction warning--width-restriction complementary--distance""",
        ("t",): """
            regulatory--weight-limit regulatory--weight-limit-with-trucks
            regulatory--weight-limit-per-axle complementary--weight-limit""",
        ("%",): "warning--steep-ascent warning--steep-descent",
    }.items()
    for name in names.split()
}


class Number(NamedTuple):
    """As it is written: `4.75`, or for 12'6" `12.6`."""

    text: str
    unit: Unit | None = None

    @property
    def value(self) -> float:
        whole, _, inches = self.text.partition(".")
        if self.unit == "ft":
            return round(int(whole) + int(inches or 0) / 12, 2)
        return float(self.text)

    def slots(self) -> list[int]:
        whole, _, fraction = self.text.partition(".")
        digits = [*map(int, whole + fraction), *DIGITS * [BLANK]][:DIGITS]
        return [*digits, len(fraction), UNITS.index(self.unit)]


def chances(logits: np.ndarray) -> np.ndarray:
    """A softmax within each slot, for rows of `sum(SLOTS)` logits."""
    odds = np.exp(logits - np.maximum.reduceat(logits, STARTS, axis=-1).repeat(SLOTS, axis=-1))
    return odds / np.add.reduceat(odds, STARTS, axis=-1).repeat(SLOTS, axis=-1)


def read(slots: np.ndarray, units: Units) -> tuple[Number | None, float]:
    """The likeliest number by one row of `chances`, and the chance that it is right and has one
    of these `units`. A speed has a unit only where the sign clearly shows it."""
    digits = slots[: STARTS[DIGITS]].reshape(DIGITS, -1)
    marks, measured = slots[STARTS[-2] : STARTS[-1]], slots[STARTS[-1] :]
    allowed = [float(measured[UNITS.index(unit)]) for unit in units]
    unit, fraction = units[allowed.index(max(allowed))], int(marks.argmax())
    chance = float(digits.max(axis=1).prod() * marks[fraction])
    chance *= sum(allowed) if units == SPEED else max(allowed)
    if units == SPEED and max(allowed) < SURE_UNIT * sum(allowed):
        unit = None
    text = "".join("0123456789 "[digit] for digit in digits.argmax(axis=1)).rstrip()
    if not text.isdigit() or text[0] == "0" or fraction >= len(text):
        return None, 0.0
    number = Number(f"{text[:-fraction]}.{text[-fraction:]}" if fraction else text, unit)
    if units == SPEED and (fraction or number.value > FASTEST):
        return None, 0.0
    return number, chance


def kind_of(name: str) -> str:
    """The name with `N` for the number that it spells, if it is of a kind that spells one."""
    kind = re.sub(r"-[0-9]{1,3}$", "-N", name)
    return kind if kind in MEASURES else name


def spelt(kind: str, value: float) -> str:
    return f"{kind[:-1]}{value:g}" if kind.endswith("-N") else kind


def number_in(name: str | None) -> float | None:
    """The value that a name spells."""
    return float(name.rpartition("-")[2]) if name and kind_of(name) != name else None
