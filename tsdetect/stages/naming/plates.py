"""Tie each plate to the sign that it hangs under."""

from collections.abc import Sequence
from copy import replace

from tsdetect.results import Box, Detection

# In widths of the upper one: how far under it a plate may begin, or overlap it.
WIDEST_GAP, DEEPEST_OVERLAP = 0.6, 0.25
MOST_UNLIKE = 2.6  # The ratio of their widths.


def is_plate(sign: Detection) -> bool:
    return sign.family == "plate" or (
        sign.family != "marker" and (sign.name or "").startswith("complementary--")
    )


def owners(signs: Sequence[Detection]) -> dict[int, int]:
    """The index of each plate's sign. A plate under another plate belongs to the same sign."""
    found: dict[int, int] = {}
    plates = [index for index, sign in enumerate(signs) if is_plate(sign)]
    for plate in sorted(plates, key=lambda index: signs[index].box[1]):
        above = [i for i, sign in enumerate(signs) if _hangs_under(signs[plate].box, sign.box)]
        if above:
            nearest = max(above, key=lambda index: signs[index].box[3])
            if nearest in found or nearest not in plates:
                found[plate] = found.get(nearest, nearest)
    return found


def tied(signs: Sequence[Detection]) -> list[Detection]:
    """The signs of a still, with `above` and `plates` filled in."""
    result = [replace(s, above=None, plates=()) if s.plates or is_plate(s) else s for s in signs]
    for plate, owner in owners(signs).items():
        result[plate] = replace(result[plate], above=owner)
        result[owner] = replace(result[owner], plates=(*result[owner].plates, result[plate]))
    return result


def _hangs_under(plate: Box, sign: Box) -> bool:
    own, width = plate[2] - plate[0], sign[2] - sign[0]
    return (
        -DEEPEST_OVERLAP * width <= plate[1] - sign[3] <= WIDEST_GAP * width
        and 2 * plate[1] > sign[1] + sign[3]
        and abs(plate[0] + plate[2] - sign[0] - sign[2]) <= 0.8 * max(own, width)
        and max(own, width) <= MOST_UNLIKE * min(own, width)
    )
