"""Pick the numbers that drawn signs carry, about as often as real ones do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tsdetect.stages.naming.reading import Number
from tsdetect.training.synthesis.boards import pick
from tsdetect.training.synthesis.lettering import SMALL


@dataclass(frozen=True)
class Numbers:
    """Those in `withheld` are never picked."""

    withheld: Sequence[str] = ()

    def speed(self, rng: np.random.Generator, most: int = 130, fives: float = 0.2) -> str:
        def any_speed() -> str:
            chance = rng.random()
            if chance < 0.06:
                return str(rng.integers(3, most + 20))
            return str(10 * rng.integers(1, (most + 5) // 10 + 1) - 5 * (chance < 0.06 + fives))

        return self.allowed(any_speed)

    def decimal(self, rng: np.random.Generator, whole: int | np.integer, share: float) -> str:
        def any_decimal() -> str:
            tenths = pick((5, rng.integers(10), rng.integers(10)), rng)
            hundredths = (
                pick(("", "", "", "", 0, 0, 5, rng.integers(10)), rng) if whole < 10 else ""
            )
            return f"{whole}.{tenths}{hundredths}" if rng.random() < share else str(whole)

        return self.allowed(any_decimal)

    def weight(self, rng: np.random.Generator, most: int = 60) -> Number:
        light = pick((3, 7, int(rng.integers(1, 10)), int(rng.integers(1, 10))), rng)
        heavy = pick((5 * rng.integers(2, most // 5 + 1), rng.integers(10, most)), rng)
        is_light = rng.random() < 0.45
        return Number(
            self.decimal(rng, light if is_light else heavy, 0.6 if is_light else 0.05), "t"
        )

    def allowed(self, number: Callable[[], str]) -> str:
        while (text := number()) in self.withheld:
            pass
        return text


def written(number: Number, rng: np.random.Generator) -> str:
    """With a comma or a point, and the unit large or small; Belgium writes 3m50."""
    whole, _, fraction = number.text.partition(".")
    unit = pick(("t", "t", "t", "T"), rng) if number.unit == "t" else "m"
    if fraction and rng.random() < 0.1:
        return f"{whole}{unit}{pick(('', SMALL), rng)}{fraction}"
    if fraction and rng.random() < 0.25:
        return f"{whole}{pick('.,', rng)}{SMALL}{fraction}{unit}"
    mark = pick(".,", rng) * bool(fraction)
    return f"{whole}{mark}{fraction}{pick(('', ' '), rng)}{pick(('', SMALL, SMALL), rng)}{unit}"
