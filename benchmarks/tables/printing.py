"""Markdown tables of percentages, and intervals for the differences between their rows."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tsdetect.evaluation.metrics import Outcomes


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def ap(*families: Outcomes) -> str:
    return percent(float(np.mean([family.average_precision() for family in families])))


def gain(new: Sequence[Outcomes], old: Sequence[Outcomes]) -> str:
    """The rise in mean AP with its 95% interval, from resampling the same images for both."""

    def rise(counts: np.ndarray) -> float:
        pairs = zip(new, old, strict=True)
        return float(
            np.mean([a.average_precision(counts) - b.average_precision(counts) for a, b in pairs])
        )

    return interval(rise, len(new[0].truths))


def interval(measure: Callable[[np.ndarray], float], images: int) -> str:
    """`measure` is given how often each image counts."""
    draws = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), 1000)
    low, high = 100 * np.quantile([measure(counts) for counts in draws], [0.025, 0.975])
    return f"{100 * measure(np.ones(images)):+.1f} ({low:+.1f} to {high:+.1f})"
