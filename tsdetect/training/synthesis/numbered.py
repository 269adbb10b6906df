"""Draw the signs that carry a number, with any number, and the lettered ones that resemble them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from tsdetect.stages.naming.reading import Number
from tsdetect.training.synthesis import faces
from tsdetect.training.synthesis.boards import (
    BLACK,
    BLUE,
    GREEN,
    LIME,
    ORANGE,
    RED,
    WHITE,
    YELLOW,
    Colour,
    pick,
)
from tsdetect.training.synthesis.lettering import SMALL, Pen
from tsdetect.training.synthesis.numbers import Numbers, written

type Drawn = tuple[np.ndarray, Number | None]
type Draw = Callable[[np.random.Generator], Drawn]

GREY, AMBER = (125, 125, 125), (60, 200, 255)
WORDS = """NO PARKING STANDING ANY TIME ONLY LANE LEFT RIGHT TURN BUS EXCEPT SCHOOL DAYS TO ON ZONE
    AHEAD ROAD END BEGIN TRUCK TOW AWAY EXIT AM PM MON FRI FOR HERE AT USE CROSS WORK NEXT"""


class Layout(NamedTuple):
    """One look of a name. `share` is how often it is shown, against an ordinary sign's 1."""

    name: str
    family: str
    share: float
    draw: Draw


class Signwriter:
    """`lorries` are the inks of that symbol. The numbers in `withheld` are never written."""

    def __init__(self, pen: Pen, lorries: Sequence[np.ndarray], withheld: Sequence[str] = ()):
        self.pen, self.write, self.lorries = pen, pen.write, lorries
        self.numbers = Numbers(withheld)

    def layouts(self) -> Iterator[Layout]:
        def posted(above: str, below: str = "", **options: Any) -> Draw:
            return partial(self.posted, above.split("|"), below.split("|"), **options)

        limit, end = "regulatory--maximum-speed-limit", "regulatory--end-of-maximum-speed-limit"
        lit: dict[str, Any] = {"ground": BLACK, "ink": WHITE}
        yellow = {"ground": YELLOW}
        ring, board, white = "prohibitory", "information", "regulation"
        usual = "|".join([*5 * ["SPEED,LIMIT"], "MAXIMUM,SPEED", "SPEED", "SCHOOL,SPEED,LIMIT"])
        advisory = "regulatory--advisory-maximum-speed-limit"
        rows = [
            (f"{limit}-N", ring, 150, self.round_limit),
            (f"{limit}-N", white, 110, posted(usual)),
            (f"{limit}-N", white, 14, posted("MAXIMUM", "||km/h", unit="km/h")),
            (f"{limit}-N", white, 8, partial(self.zone, "", False)),
            (f"{limit}-led-N", ring, 24, self.lit_limit),
            (f"{limit}-led-N", white, 5, posted("SPEED,LIMIT", **lit)),
            (f"{limit}-led-N", white, 5, posted("SPEED,LIMIT", panel=True)),
            (f"{end}-N", "end-of-restriction", 45, self.end_of_limit),
            (end, white, 4, posted("END", "SPEED,LIMIT|MPH,LIMIT")),
            ("regulatory--truck-speed-limit-N", white, 10, posted("TRUCKS|TRUCKS,SPEED,LIMIT")),
            ("regulatory--night-speed-limit-N", white, 5, posted("NIGHT", **lit)),
            ("regulatory--speed-limit-zone", white, 22, partial(self.zone, "ZONE", False)),
            ("regulatory--end-of-speed-limit-zone", white, 12, partial(self.zone, "ZONE", True)),
            (advisory, board, 6, partial(self.advisory, False)),
            (
                "information--end-of-advisory-maximum-speed-limit-N",
                *(board, 3, partial(self.advisory, True)),
            ),
            ("information--minimum-speed-N", "mandatory", 24, partial(self.minimum, False)),
            ("information--minimum-speed-N", white, 4, posted("MINIMUM,SPEED")),
            ("information--end-of-minimum-speed-N", "mandatory", 8, partial(self.minimum, True)),
            ("complementary--maximum-speed-limit-N", "plate", 12, posted("", "MPH", **yellow)),
            (
                "complementary--advisory-exit-or-ramp-speed",
                *("plate", 10, posted("EXIT|RAMP", "MPH", **yellow)),
            ),
            ("warning--reduced-maximum-speed-limit", "diamond", 4, self.limit_ahead),
            ("regulatory--height-limit", ring, 55, partial(self.clearance, "disc", True)),
            ("regulatory--width-limit", ring, 28, partial(self.clearance, "disc", False)),
            (
                "warning--height-restriction",
                "diamond",
                14,
                partial(self.clearance, "diamond", True),
            ),
            ("warning--height-restriction", "danger", 5, partial(self.clearance, "triangle", True)),
            ("warning--width-restriction", "diamond", 4, partial(self.clearance, "diamond", False)),
            ("warning--width-restriction", "danger", 3, partial(self.clearance, "triangle", False)),
            ("regulatory--length-limit", ring, 10, self.length_limit),
            ("regulatory--weight-limit", ring, 45, self.weight_limit),
            ("regulatory--weight-limit", white, 3, self.short_tons),
            ("regulatory--weight-limit-with-trucks", ring, 10, self.lorry_limit),
            ("regulatory--weight-limit-per-axle", ring, 14, self.axle_limit),
            ("warning--steep-ascent", "danger", 14, partial(self.gradient, True)),
            ("warning--steep-descent", "danger", 14, partial(self.gradient, False)),
            ("complementary--distance", "plate", 22, self.distance),
            ("complementary--weight-limit", "plate", 8, self.weight_plate),
            ("complementary--time-restrictions", "plate", 4, self.hours),
            ("", white, 5, posted("ROUTE|EXIT|BUS|MILE|US|||", "||ZONE,AHEAD|AHEAD", read=False)),
            ("", white, 3, posted("YOUR,SPEED", panel=True, read=False)),
            *(
                ("", family, share, partial(self.wording, family))
                for family, share in {white: 14, "plate": 10, "diamond": 5, ring: 8}.items()
            ),
        ]
        return (Layout(*row) for row in rows)  # type: ignore[arg-type]

    def round_limit(self, rng: np.random.Generator) -> Drawn:
        face, text = faces.ring(rng), self.numbers.speed(rng)
        ink = BLUE if rng.random() < 0.04 else BLACK
        if rng.random() < 0.08:
            self.write(face, text, rng, 0.44, 0.34, 0.56, ink)
            self.write(face, pick(("km/h", "km/h", "km"), rng), rng, 0.72, 0.11, 0.36, ink)
            return face, Number(text, "km/h")
        self._fill_disc(face, text, ink, rng)
        return face, Number(text)

    def lit_limit(self, rng: np.random.Generator) -> Drawn:
        glow, text = int(rng.integers(20, 130)), self.numbers.speed(rng)
        rim, red = rng.uniform(0, 0.14), (glow, glow, 255)
        face = faces.blank("disc", BLACK, (BLACK, rim), (red, rim + rng.uniform(0.06, 0.18)))
        self._fill_disc(face, text, pick((WHITE, WHITE, AMBER), rng), rng)
        if rng.random() < 0.5:  # Single lamps, which glow.
            pitch = int(rng.integers(3, 6))
            face[::pitch, :, :3] = face[:, ::pitch, :3] = 25
            face[..., :3] = cv2.convertScaleAbs(cv2.blur(face[..., :3], (2, 2)), alpha=1.5)
        if rng.random() < 0.7:
            face[face[..., 3] < 255] = (*BLACK, 255)
        return face, Number(text)

    def end_of_limit(self, rng: np.random.Generator) -> Drawn:
        ground, text = YELLOW if rng.random() < 0.07 else WHITE, self.numbers.speed(rng)
        border = pick((BLACK, BLACK, GREY), rng), pick((0.03, 0.06, 0.1, 0.18), rng)
        face = faces.blank("disc", ground, border)
        self._fill_disc(face, text, pick((GREY, (80, 80, 80), BLACK), rng), rng)
        faces.strike_out(face, rng)
        return face, Number(text)

    def minimum(self, ended: bool, rng: np.random.Generator) -> Drawn:
        face, text = (
            faces.blank("disc", BLUE, (WHITE, rng.uniform(0, 0.07))),
            self.numbers.speed(rng),
        )
        if not ended and rng.random() < 0.4:
            self.write(face, text, rng, 0.45, 0.42, 0.7, WHITE)
            faces.box(face, (0.5, 0.77), (0.56, rng.uniform(0.05, 0.11)), WHITE)
        else:
            self._fill_disc(face, text, WHITE, rng)
        if ended:
            faces.bar(face, -45, rng.uniform(0.07, 0.12), RED)
        return face, Number(text)

    def advisory(self, ended: bool, rng: np.random.Generator) -> Drawn:
        face, text = faces.lined(1.0, BLUE, WHITE, rng), self.numbers.speed(rng)
        self.write(face, text, rng, 0.5, 0.42, 0.75, WHITE)
        if worded := rng.random() < 0.5:
            self.write(face, "max", rng, 0.15, 0.13, 0.5, WHITE)
            self.write(face, pick(("km/tim", "km/h"), rng), rng, 0.85, 0.13, 0.8, WHITE)
        if ended:
            faces.bar(face, -45, 0.09, RED, length=1.25)
        return face, Number(text, "km/h" if worded else None)

    def zone(self, word: str, ended: bool, rng: np.random.Generator) -> Drawn:
        """A round limit on a white board."""
        aspect, text = (
            rng.uniform(0.68, 1.0 if word else 0.8),
            self.numbers.speed(rng, 50 if word else 110),
        )
        face, ink = faces.lined(aspect, WHITE, BLACK, rng), GREY if ended else BLACK
        disc = faces.blank("disc", WHITE, (GREY if ended else RED, rng.uniform(0.17, 0.25)))
        self._fill_disc(disc, text, ink, rng)
        height = min(rng.uniform(0.58, 0.68), 0.86 * aspect) if word else 0.86 * aspect
        way = pick((-1, 1), rng) * bool(word)
        place = 0.5, 0.5 + 0.11 * way
        faces.stamp(face, disc[..., 3], disc[..., :3].copy(), place, (height / aspect, height))
        if word:
            word = pick((word, word, "Zone", "ZONA", "zona", "ZÓNA", "AREA"), rng)
            self.write(face, word, rng, 0.5 - 0.34 * way, 0.13, 0.75, ink)
        if ended:
            faces.strike_out(face, rng, 1.2)
        return face, Number(text)

    def posted(
        self,
        above: Sequence[str],
        below: Sequence[str],
        rng: np.random.Generator,
        unit: str = "mph",
        ground: Colour = WHITE,
        ink: Colour = BLACK,
        panel: bool = False,
        read: bool = True,
    ) -> Drawn:
        """An American rectangle: one of the wordings `above`, a number, and one of `below`."""
        text = self.numbers.speed(rng, 85 if unit == "mph" else 120, 0.5 if unit == "mph" else 0.1)
        first, last = ([*filter(None, pick(some, rng).split(","))] for some in (above, below))
        lines = [*first, text, *last]
        heights = np.array([rng.uniform(2.3, 3.1) if line is text else 1 for line in lines])
        gap = rng.uniform(0.35, 0.7)
        edges = np.cumsum(heights + gap) + rng.uniform(0, 0.3)
        total = edges[-1] + gap + rng.uniform(0, 0.3)
        face = faces.lined(rng.uniform(0.74, 0.86) if len(lines) > 2 else 0.95, ground, ink, rng)
        for line, height, y in zip(
            lines, heights / total, (edges - heights / 2) / total, strict=True
        ):
            if line == "SCHOOL":
                faces.box(face, (0.5, y), (1, 2.2 * height), pick((YELLOW, LIME), rng))
            if is_lit := panel and line is text:
                faces.box(face, (0.5, y), (0.8, 1.25 * height), BLACK)
            colour = pick((WHITE, AMBER), rng) if is_lit else ink
            self.write(face, line, rng, y, height, 0.8, colour, stretch=1.2)
        return face, Number(text, unit) if read else None  # type: ignore[arg-type]

    def limit_ahead(self, rng: np.random.Generator) -> Drawn:
        face = faces.lined("diamond", YELLOW, BLACK, rng)
        limit, number = self.posted(["SPEED,LIMIT"], [""], rng)
        faces.stamp(face, limit[..., 3], limit[..., :3].copy(), (0.5, 0.54), (0.38, 0.47))
        faces.fill(face, [(0.5, 0.1), (0.62, 0.24), (0.38, 0.24)], BLACK)
        faces.box(face, (0.5, 0.26), (0.1, 0.06), BLACK)
        return face, number

    def clearance(self, shape: str, is_height: bool, rng: np.random.Generator) -> Drawn:
        """A height or a width, between two arrowheads."""
        if rng.random() < {"disc": 0.08, "diamond": 0.7, "triangle": 0.35}[shape]:
            feet = self.numbers.allowed(lambda: f"{rng.integers(6, 18)}.{rng.integers(12)}")
            number, text = Number(feet, "ft"), feet.replace(".", pick(("'", "'-"), rng)) + '"'
        else:
            number = Number(
                self.numbers.decimal(rng, pick((2, 2, 3, 3, 4, 4, 5, 1, 6), rng), 0.75), "m"
            )
            text = written(number, rng)
        y, reach, scale = {"triangle": (0.64, 0.25, 0.6), "diamond": (0.5, 0.36, 0.85)}.get(
            shape, (0.5, 0.4, 1)
        )
        if shape == "diamond":
            face = faces.lined(shape, YELLOW, BLACK, rng)
        else:
            face = faces.ring(rng) if shape == "disc" else faces.triangle(rng)[0]
        tip = reach * (rng.uniform(0.52, 0.68) if is_height else rng.uniform(0.66, 0.78))
        half = scale * rng.uniform(0.08, 0.2)
        for side in (-1, 1):
            head = side * np.array(
                [(-half, reach - half / 4), (0, reach), (half, reach - half / 4)]
            )
            head = np.vstack([head, (0, side * tip)])
            faces.fill(face, (head if is_height else head[:, ::-1]) + np.array((0.5, y)), BLACK)
        widest = 0.68 * scale if is_height else 1.9 * tip
        if shape == "disc" and not is_height and number.unit == "m" and rng.random() < 0.25:
            self.write(face, number.text.replace(".", ","), rng, 0.47, 0.28, widest)
            self.write(face, "m", rng, 0.71, 0.17, 0.3)
        else:
            self.write(face, text, rng, y, scale * rng.uniform(0.24, 0.35), widest)
        return face, number

    def length_limit(self, rng: np.random.Generator) -> Drawn:
        face, number = (
            faces.ring(rng),
            Number(self.numbers.decimal(rng, rng.integers(5, 21), 0.1), "m"),
        )
        faces.stamp(face, pick(self.lorries, rng), BLACK, (0.5, 0.4), (0.56, 0.28))
        self.write(face, written(number, rng), rng, 0.66, 0.16, 0.34)
        for side in (-1, 1):
            head = np.array([(0.2, -0.05), (0.3, 0), (0.2, 0.05)]) * (side, 1)
            faces.fill(face, head + np.array((0.5, 0.66)), BLACK)
        return face, number

    def weight_limit(self, rng: np.random.Generator) -> Drawn:
        face, number = faces.ring(rng), self.numbers.weight(rng)
        if rng.random() < 0.12:
            self.write(face, number.text.replace(".", ","), rng, 0.43, 0.32, 0.54)
            self.write(face, pick(("t", "T", "tonnes", "ton"), rng), rng, 0.71, 0.14, 0.42)
        else:
            self.write(face, written(number, rng), rng, 0.5, rng.uniform(0.3, 0.42), 0.66)
        return face, number

    def lorry_limit(self, rng: np.random.Generator) -> Drawn:
        face, number, lorry = faces.ring(rng), self.numbers.weight(rng), pick(self.lorries, rng)
        text, way = written(number, rng), pick((-1, 1), rng)
        if rng.random() < 0.5:  # On the lorry's side.
            faces.stamp(face, lorry, BLACK, (0.5, 0.5), (0.66, 0.38))
            faces.box(face, (0.57, 0.45), (0.44, 0.28), BLACK)
            self.write(face, text, rng, 0.46, 0.2, 0.4, WHITE, 0.57)
        else:
            faces.stamp(face, lorry, BLACK, (0.5, 0.5 - 0.11 * way), (0.54, 0.28))
            self.write(face, text, rng, 0.5 + 0.18 * way, 0.19, 0.44)
        return face, number

    def axle_limit(self, rng: np.random.Generator) -> Drawn:
        face, number, way = faces.ring(rng), self.numbers.weight(rng, 16), pick((1, 1, 1, -1), rng)
        y, half = 0.5 + 0.16 * way, rng.uniform(0.16, 0.23)
        faces.box(face, (0.5, y), (2 * half, 0.035), BLACK)
        faces.box(face, (0.5, y), (0.08, rng.uniform(0.04, 0.1)), BLACK)
        for side in (-1, 1):
            faces.box(face, (0.5 + side * half, y), (0.075, 0.19), BLACK)
        self.write(face, written(number, rng), rng, 0.5 - 0.14 * way, 0.26, 0.48)
        return face, number

    def short_tons(self, rng: np.random.Generator) -> Drawn:
        """An American ton is no tonne, so its number is not read."""
        return self.posted(["WEIGHT,LIMIT"], ["TONS"], rng, read=False)

    def gradient(self, rising: bool, rng: np.random.Generator) -> Drawn:
        face, border = faces.triangle(rng)
        number = Number(
            self.numbers.allowed(lambda: str(pick((10, rng.integers(3, 26)), rng))), "%"
        )
        way, base, rise = 1 if rising else -1, 0.98 - 0.36 * border, rng.uniform(0.24, 0.34)
        half = 0.52 * (1 - border)
        wedge = [(-half, base), (half, base), (half - 0.52 * rise, base - rise)]
        faces.fill(face, np.multiply(wedge, (way, 1)) + np.array((0.5, 0)), BLACK)
        ink = self.pen.ink(f"{number.text}{pick(('', SMALL), rng)}%", rng)
        ink = cv2.copyMakeBorder(cv2.resize(ink, (56, 34)), 15, 15, 4, 4, cv2.BORDER_CONSTANT)
        turn = cv2.getRotationMatrix2D((32, 32), way * rng.uniform(20, 32), 1)
        size = rng.uniform(0.33, 0.42) * (0.85 if len(number.text) == 1 else 1)
        place = 0.5 - 0.04 * way, base - 0.55 * rise - 0.12
        faces.stamp(face, cv2.warpAffine(ink, turn, (64, 64)), BLACK, place, (size, size * 1.13))
        return face, number

    def distance(self, rng: np.random.Generator) -> Drawn:
        metres = pick(
            (50 * rng.integers(1, 11), 100 * rng.integers(1, 21), 10 * rng.integers(1, 30)), rng
        )
        if rng.random() < 0.15:
            return self._plate(
                [f"{self.numbers.decimal(rng, rng.integers(1, 10), 0.4)} km"], rng
            ), None
        text = pick(("{} m", "{}m", "{} m", "↑ {} m ↑"), rng).format(metres)
        return self._plate([text], rng), Number(str(metres), "m")

    def weight_plate(self, rng: np.random.Generator) -> Drawn:
        number = self.numbers.weight(rng)
        return self._plate([written(number, rng)], rng), number

    def hours(self, rng: np.random.Generator) -> Drawn:
        form = pick(("{} - {} h", "{}-{}", "{}.00-{}.00", "{}:30 - {}:00"), rng)
        spans = rng.integers((5, 13), (13, 24), (pick((1, 1, 2), rng), 2))
        return self._plate([form.format(*span) for span in spans], rng), None

    def wording(self, family: str, rng: np.random.Generator) -> Drawn:
        """Words that make no known sign."""
        count = int(rng.integers(*{"regulation": (2, 6), "diamond": (1, 4)}.get(family, (1, 4))))
        lines = [_word(rng) for _ in range(count)]
        if family == "plate":
            return self._plate([pick((w, w.lower(), w.title()), rng) for w in lines], rng), None
        if family == "prohibitory":
            face, ink, room = faces.ring(rng), BLACK, 0.52
            lines = [line[: rng.integers(2, 6)] for line in lines]
        elif family == "diamond":
            face = faces.lined(family, pick((YELLOW, ORANGE), rng), BLACK, rng)
            ink, room = BLACK, 0.5
        else:
            ground, ink = pick(
                (*3 * [(WHITE, BLACK)], (WHITE, RED), (WHITE, GREEN), (RED, WHITE)), rng
            )
            face, room = faces.lined(rng.uniform(0.6, 1.2), ground, ink, rng), 0.82
        self._lines(face, lines, room, ink, rng)
        return face, None

    def _plate(self, lines: Sequence[str], rng: np.random.Generator) -> np.ndarray:
        ground, ink = pick((*5 * [(WHITE, BLACK)], (YELLOW, BLACK), (BLUE, WHITE)), rng)
        border = RED if ground == YELLOW and rng.random() < 0.5 else ink
        face = faces.lined(rng.uniform(1.7, 3) / len(lines) ** 0.4, ground, border, rng)
        self._lines(face, lines, 0.84, ink, rng)
        return face

    def _lines(
        self,
        face: np.ndarray,
        lines: Sequence[str],
        room: float,
        ink: Colour,
        rng: np.random.Generator,
    ) -> None:
        pitch = room / len(lines)
        for row, line in enumerate(lines):
            y = 0.5 + (row - (len(lines) - 1) / 2) * pitch
            self.write(face, line, rng, y, pitch * rng.uniform(0.45, 0.68), room, ink)

    def _fill_disc(
        self, face: np.ndarray, text: str, ink: Colour, rng: np.random.Generator
    ) -> None:
        height = rng.uniform(0.37, 0.47) - 0.04 * (len(text) == 3)
        self.write(face, text, rng, 0.5, height, 0.68 if len(text) == 3 else 0.61, ink)


def _word(rng: np.random.Generator) -> str:
    if rng.random() < 0.35:
        return pick(WORDS.split(), rng)
    return "".join(pick("AABCDEEEFGHIIKLMNNOOPRRSSTTUVWZ", rng) for _ in range(rng.integers(3, 10)))
