"""Train the networks that move candidates onto signs and score them."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from tsdetect.config import DetectSettings, SignSettings
from tsdetect.model.cascade import Proposer
from tsdetect.results import Scan
from tsdetect.stages import geometry, windows
from tsdetect.stages.boxes import UNIT_SQUARE, Refiner
from tsdetect.stages.windows import Window
from tsdetect.training.solvers.network import Trainer
from tsdetect.training.synthesis.crops import BACKGROUND, SIDE, SIGN, Crops
from tsdetect.training.training_set import TrainingImage, TrainingSet

LAYERS = ((4, 2, 1), (3, 2, 2), (3, 1, 2), (0, 1, 4))  # Kernel, stride, channels per unit of width.
WINDOW, OFFSET_UNIT = Window(32, margin=0.2), 0.2
COARSE_WIDTH = 12
SIGNS, PARTS, DECOYS, BATCH = 44, 4, 14, 128
STAGES = 10  # Negatives are ranked again after each,
MINING_STAGES = (0, 1, 3, 5, 7)  # and sought anew before these.
NEGATIVES_PER_FRAME = 16
SPAN = 1 + 2 * WINDOW.margin
BOX_LOSS = 0.6
MINING = DetectSettings(verifier="none")
MINED_CANDIDATES = 200


def learn_refiner(data: TrainingSet, proposer: Proposer, settings: SignSettings) -> Refiner:
    """Both networks learn from the same batches. The coarse one finds and ranks the negatives."""
    context, steps = data.context, -(-settings.network_steps // STAGES)

    def start(width: int) -> Trainer:
        layers = [(size, stride, width * units) for size, stride, units in LAYERS]
        layers.append((1, 1, 5 + len(data.families)))
        return Trainer(
            (WINDOW.size, WINDOW.size, 3), layers, steps * STAGES, context.rng("network", width)
        )

    coarse, fine = start(min(COARSE_WIDTH, settings.network_width)), start(settings.network_width)

    def frozen() -> Refiner:
        return Refiner(coarse.freeze(), fine.freeze(), WINDOW, OFFSET_UNIT)

    negatives = data.signs.take(np.arange(0))
    chances = data.signs.balance()
    for stage in context.track(range(STAGES), "Box networks"):
        refiner = frozen() if stage else None
        if stage in MINING_STAGES:
            title = f"Hard negatives {MINING_STAGES.index(stage) + 1}"
            found = data.frames(
                partial(_mine, proposer, data.features.colour, refiner), settings.frames, title
            )
            negatives = Crops.join([negatives, *found])
        pools = [(data.signs, chances, SIGNS + PARTS)]
        if data.decoys:
            pools.append((data.decoys, _hardness(refiner, data.decoys), DECOYS))
        pools.append((negatives, _hardness(refiner, negatives), BATCH - sum(p[2] for p in pools)))
        rng = context.rng("batches", stage)
        drawn = [(crops, rng.choice(len(crops), (steps, n), p=p)) for crops, p, n in pools]

        def batch(step: int, drawn: list = drawn, stage: int = stage) -> tuple[np.ndarray, ...]:
            crops = Crops.join(crops.take(chosen[step]) for crops, chosen in drawn)
            return _batch(crops, data.mirror, context.rng("batch", stage, step))

        for maps, allowed, offsets in context.map(batch, range(steps)):
            for trainer in (coarse, fine):
                trainer.step(maps, partial(loss_gradient, allowed=allowed, offsets=offsets))
    return frozen()


def loss_gradient(outputs: np.ndarray, allowed: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of -log P(any allowed class), plus a Huber loss on the offsets of real signs."""
    logits = outputs[:, 4:]
    classes = softmax(logits, axis=1) - softmax(np.where(allowed, logits, -np.inf), axis=1)
    moves = BOX_LOSS * (4 * (outputs[:, :4] - offsets)).clip(-1, 1) * ~allowed[:, :1]
    return np.hstack([moves, classes]) / len(outputs)


def _batch(crops: Crops, mirror: bool, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Inputs, allowed classes and box offsets. The first few signs give parts, as background."""
    count = len(crops)
    spread = np.where(rng.random(count) < 0.55, 0.04, 0.13)
    shifts = (rng.normal(0, 1, (count, 2)) * spread[:, None]).clip(-0.28, 0.28)
    spans = SPAN * np.exp((rng.normal(0, 1.4, count) * spread).clip(-0.35, 0.3))
    spans[:PARTS] = SPAN * rng.uniform(0.35, 0.5, PARTS)
    shifts[:PARTS] = rng.uniform(-0.35, 0.35, (PARTS, 2))
    families = np.where(np.arange(count) < PARTS, BACKGROUND, crops.families)
    order = rng.permutation(count)  # Signs and background must share their damage.
    crops, families = crops.take(order), families[order]
    sizes = np.exp(rng.uniform(np.log(22), np.log(56), count)).astype(int).tolist()
    views, placed = crops.views(shifts[order], spans[order], sizes, WINDOW.size, mirror, rng)
    allowed = np.column_stack([np.zeros(count, bool), crops.possible])
    allowed[np.arange(count), families + 1] = True
    return windows.normalise(views), allowed, (placed * SPAN - UNIT_SQUARE) / OFFSET_UNIT


def _mine(proposer: Proposer, colour: bool, refiner: Refiner | None, frame: TrainingImage) -> Crops:
    """The candidates of a frame that are no sign: at random, or those the network likes most."""
    found = proposer(frame.levels, colour, MINING, Scan()).squares[:MINED_CANDIDATES]
    if refiner:
        moved = refiner.look(refiner.coarse, frame.image, found)
        order = np.argsort(-moved.logits)
        # Where the network would move them is where the second look must say no.
        found = np.where(moved.logits[:, None] > refiner.floor, moved.boxes, found)[order]
    else:
        side = frame.rng.uniform(16, 64, (4, 1))
        anywhere = geometry.squares(frame.rng.random((4, 2)) * frame.image.shape[1::-1], side)
        found = np.concatenate([anywhere, frame.rng.permutation(found)])
    known, ignored = frame.boxes[frame.families >= 0], frame.boxes[frame.families < 0]
    clear = (geometry.overlaps(found, known) < 0.2).all(axis=1)
    clear &= (geometry.containments(found, ignored) < 0.25).all(axis=1)
    found = found[clear][:NEGATIVES_PER_FRAME]
    return Crops.cut(frame.image, found, [BACKGROUND] * len(found), frame.possible)


def _hardness(refiner: Refiner | None, crops: Crops) -> np.ndarray:
    """The chance of drawing each negative: higher for those that the network takes for signs."""
    weights = np.ones(len(crops))
    if refiner:
        centres = SIDE * np.column_stack([np.full(len(crops), 0.5), np.arange(len(crops)) + 0.5])
        for start in range(0, len(crops), 1024):
            part = slice(start, start + 1024)
            squares = geometry.squares(centres[: len(weights[part])], np.array([SIGN]))
            found = refiner.look(refiner.coarse, crops.pixels[part].reshape(-1, SIDE, 3), squares)
            excused = crops.possible[part][np.arange(len(squares)), found.families]
            weights[part] = 0.02 + expit(found.logits + 3) * ~excused
    return weights / weights.sum()
