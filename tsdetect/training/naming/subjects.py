"""What a namer learns: one subject for each look of a sign, and how often each is shown."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from tsdetect.datasets.pictograms import sign_name
from tsdetect.stages.naming.reading import MEASURES, kind_of
from tsdetect.training.synthesis import boards, symbols
from tsdetect.training.synthesis.boards import pick
from tsdetect.training.synthesis.lettering import FONTS, Pen, glyph
from tsdetect.training.synthesis.numbered import Draw, Drawn, Signwriter
from tsdetect.training.synthesis.restyling import restyle
from tsdetect.training.synthesis.symbols import Symbol

COMMON, INVENTED = 3.5, 0.35  # How often such a sign is shown, against an ordinary one.
COMMON_LAYOUT = 6  # The share from which a lettered sign is no rarity.
WARNINGS = ("danger", "diamond")
# A mirror changes what these mean, or makes them a sign that does not exist.
ONE_WAY_ROUND = re.compile(
    r"-N$|limit|stop|end-of|steep|dual-|distance|parking|give-way|closed|restriction|roundabout"
    r"|oncoming|overtaking|u-turn|divided|two-way|text|slow|only|ahead$|zone|lane|offset|reverse"
)
# Without its red bar, an arrow tells the driver to go that way.
NEEDS_BAR = re.compile("turn|straight|lane|parking|stopping|horn")
# The drawings of these signs show one thing, so each may lend its symbol to the others.
SAME_SYMBOL = """
    no-bicycles bicycles-only bicycles-crossing
    no-heavy-goods-vehicles trucks-only trucks-crossing
    no-motor-vehicles-except-motorcycles vehicles-only
    no-motorcycles motorcycles-only motorcycles-crossing
    no-tractors tractors-only tractors
    no-buses buses-only
    no-carts carts animal-drawn-vehicles
    no-pedestrians pedestrians-only
    no-left-turn turn-left-ahead
    no-right-turn turn-right-ahead
    no-straight-through go-straight
    no-turns turn-left-or-right
    no-go-straight-or-turn-left go-straight-or-turn-left
    no-go-straight-or-turn-right go-straight-or-turn-right
"""
# Signs that no country has, from a font's own symbols. They teach the network to tell any symbol
# from any other, which is what a name taught later relies on.
SYMBOL_RANGES = [(0x2600, 0x2660), (0x2667, 0x2668), (0x2690, 0x269C), (0x2701, 0x2704)]
SYMBOL_RANGES += [(0x2706, 0x2709), (0x270C, 0x2713), (0x0E81, 0x0E82), (0x10D0, 0x10F0)]
SYMBOL_RANGES += [(0x0531, 0x0556), (0x2D30, 0x2D65), (0x03B1, 0x03C9)]


class Subject(NamedTuple):
    """`name` is empty for a sign that is never reported. `draws` has a way to draw it for each of
    its families, its own first."""

    name: str
    share: float
    draws: dict[str, Draw]
    is_common: bool = False


class Drawing(NamedTuple):
    stem: str
    family: str
    face: np.ndarray
    is_common: bool

    @property
    def name(self) -> str:
        return kind_of(sign_name(self.stem))


def mirrored(name: str) -> str | None:
    """The name of a sign's mirror image, if that is a sign."""
    other = re.sub("left|right", lambda side: "left" if side[0] == "right" else "right", name)
    if re.search("left.*right|right.*left|to-the-right|u-turn|dual-lanes", name):
        return None
    return None if other == name and ONE_WAY_ROUND.search(name) else other


def gather_subjects(drawings: Sequence[Drawing], without: Collection[str] = ()) -> list[Subject]:
    """The names and numbers in `without` are never shown."""
    pen = Pen({drawing.stem: drawing.face for drawing in drawings})
    # A drawing's own number would be learnt by heart, so such signs are lettered afresh.
    drawings = [
        drawing for drawing in drawings if drawing.name not in MEASURES or "steep" in drawing.name
    ]
    lifted = {
        drawing.stem: symbol
        for drawing in drawings
        if drawing.family in symbols.SHAPES
        and (symbol := symbols.lift(drawing.face, drawing.family))
    }
    by_meaning: dict[str, list[Symbol]] = defaultdict(list)
    for stem, symbol in lifted.items():
        if symbol.colours is None and not symbol.struck and sign_name(stem) not in without:
            by_meaning[stem.split("--")[1]].append(symbol)
    lent = {
        meaning: [symbol for other in line.split() for symbol in by_meaning[other]]
        for line in SAME_SYMBOL.splitlines()
        for meaning in line.split()
    }
    variants = Counter(drawing.name for drawing in drawings)
    subjects = [
        Subject(
            drawing.name,
            (COMMON if drawing.is_common else 1) * variants[drawing.name] ** -0.4,
            ways_to_draw(
                drawing, lifted.get(drawing.stem), lent.get(drawing.name.split("--")[1], ())
            ),
            drawing.is_common,
        )
        for drawing in drawings
    ]
    lorries = [symbol.ink for symbol in by_meaning["no-heavy-goods-vehicles"]]
    writer = Signwriter(pen, lorries or [np.full((8, 8), 255, np.uint8)], list(without))
    subjects += [
        Subject(name, share, {family: draw}, is_common=share >= COMMON_LAYOUT)
        for name, family, share, draw in writer.layouts()
    ]
    subjects.append(Subject("", 12, {"direction": lambda rng: (boards.direction_board(rng), None)}))
    subjects += _invented()
    return [one._replace(share=0) if one.name in without else one for one in subjects]


def ways_to_draw(
    drawing: Drawing, symbol: Symbol | None, lent: Sequence[Symbol] = ()
) -> dict[str, Draw]:
    """As it is drawn, and with its symbol on other blanks. A warning may be a triangle or not."""
    name, own = drawing.name, drawing.family
    is_warning = own in WARNINGS and name.startswith("warning")
    struck = 0.0
    if symbol and own == "prohibitory" and (symbol.struck or name.startswith("regulatory--no-")):
        struck = 0.85 if symbol.struck else 0.4
        if NEEDS_BAR.search(name) or "--no-" not in name:
            struck = float(symbol.struck)
    # Countries differ in which way their deer, lorries and walkers face.
    turns = symbol is not None and mirrored(name.replace("-only", "")) == name.replace("-only", "")

    def draw(family: str, rng: np.random.Generator) -> Drawn:
        face, (remount, borrow, turn, vary) = drawing.face, rng.random(4)
        if symbol and (family != own or remount < 0.55):
            vary *= 2  # It has been varied already.
            face = symbols.mount(
                pick(lent, rng) if lent and borrow < 0.35 else symbol, family, struck, rng
            )
        if turns and turn < 0.3:
            face = cv2.flip(face, 1)
        return restyle(face, rng) if vary < 0.7 else face, None

    families = dict.fromkeys((own, *WARNINGS) if symbol and is_warning else (own,))
    return {family: partial(draw, family) for family in families}


def _invented() -> Iterator[Subject]:
    codes = (code for low, high in SYMBOL_RANGES for code in range(low, high + 1))
    for index, code in enumerate(codes):
        ink = glyph(chr(code), FONTS[1])
        left, top, width, height = cv2.boundingRect(ink)
        if min(width, height) < 16:
            continue
        symbol = Symbol(ink[top : top + height, left : left + width])
        for family in ("danger", ("prohibitory", "mandatory", "prohibitory")[index % 3]):
            name = "warning--" if family == "danger" else "regulatory--no-"
            face = symbols.mount(symbol, family, 0, np.random.default_rng(code))
            yield Subject("", INVENTED, ways_to_draw(Drawing(name, family, face, False), symbol))
