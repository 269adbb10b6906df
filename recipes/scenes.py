"""The scenes that `default` learns from and is calibrated on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recipes.data import LABELS, Frame, list_frames, read_artwork
from tsdetect.training.context import Context
from tsdetect.training.deep import scenes, staging
from tsdetect.training.deep.scenes import Scene

RENDERS, HELD_OUT_RENDERS = 1300, 80


def prepare(data: Path, commercial: bool, pixels: Path, context: Context) -> list[Scene]:
    """The index of the scenes in the file `pixels`, which is written unless it has been."""
    inputs = [Path(__file__).with_name("data.py"), *sorted(LABELS.glob("*.csv"))]
    return context.cached(
        "scenes",
        [commercial, [path.read_text() for path in inputs]],
        list[Scene],
        lambda: scenes.store(_make(data, commercial, context), pixels),
    )


def _make(data: Path, commercial: bool, context: Context) -> Iterator[Scene]:
    """Real frames, GTSDB's again as poor video, and renders. Held-out sources end in `*`."""
    frames, artwork = list_frames(data, commercial), read_artwork(data, commercial)

    def marked(scene: Scene, frame: Frame) -> Scene:
        return replace(scene, source=scene.source + "*" * frame.is_held_out)

    def real(index: int) -> list[Scene]:
        made = [scene := frames[index].read()]
        if scene.source == "gtsdb" and len(scene.boxes):
            poor = staging.compressed(scene, context.rng("compress", index))
            made.append(replace(poor, source="compressed"))
        return [marked(scene, frames[index]) for scene in made]

    def render(index: int) -> list[Scene]:
        rng, held_out = context.rng("render", index), index >= RENDERS
        usable = [f for f in frames if f.is_held_out == held_out and f.source != "roadsigns"]
        frame = _pick_background(usable, rng)
        scene = staging.stage(frame.read(), artwork, frame.source == "bdd", rng)
        return [marked(staging.compressed(scene, rng, 32) if index % 4 == 0 else scene, frame)]

    for make, count in (real, len(frames)), (render, RENDERS + HELD_OUT_RENDERS):
        for some in context.map(make, range(count), "Scenes"):
            yield from some


def _pick_background(frames: Sequence[Frame], rng: np.random.Generator) -> Frame:
    """Sharp frames are the fewer, but renders matter most in them."""
    odds = np.array([1 if frame.source == "bdd" else 5 for frame in frames])
    return frames[rng.choice(len(frames), p=odds / odds.sum())]
