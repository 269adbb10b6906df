"""What passing a sign does to the speed limit of a car."""

import re
from dataclasses import dataclass

from tsdetect.results import Detection, Unit

# Advisory speeds, and limits for lorries or for the night, have other names.
LIMIT = re.compile(r"regulatory--(?:maximum-speed-limit(?:-led)?|speed-limit-zone)(?:-(\d+))?")
# Past the edge of a town or the end of a motorway a general limit holds, which no sign shows.
END = re.compile(
    r"regulatory--end-of-(maximum-speed-limit(-\d+)?|speed-limit-zone|prohibition)"
    r"|information--(end-of-)?(built-up-area|living-street)|information--end-of-motorway"
)
OTHER_VEHICLES = "trucks|buses|trailers|caravan|tractors|motorcycles|bicycles|carts|trams|snowmob"
# Plates that keep a limit for other vehicles, for bad weather, or for the road that turns off.
NOT_FOR_US = re.compile(
    rf"complementary--({OTHER_VEHICLES}|weight-limit|dangerous-or|when-|snow$"
    r"|(turn|go|one-direction)-(left|right))"
)


@dataclass(frozen=True, slots=True)
class SpeedLimit:
    """`unit` is None where neither the sign nor a position gives it."""

    value: float
    unit: Unit | None

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit or ''}".strip()


def changes_limit(sign: Detection) -> bool:
    name = sign.name or ""
    return bool(sign.in_force and (LIMIT.fullmatch(name) or END.fullmatch(name))) and not any(
        NOT_FOR_US.match(plate.name or "") for plate in sign.plates
    )


def limit_after(sign: Detection) -> SpeedLimit | None:
    """None after an end sign, and after a limit whose number was not read."""
    found = LIMIT.fullmatch(sign.name or "")
    value = found and (sign.value or int(found[1] or 0))
    return SpeedLimit(int(value), sign.unit) if value else None
