"""Typed settings, read from YAML. A file names only what it changes."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import yaml
from msgspec import Meta, field

from tsdetect.errors import UsageError

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
VerifierName = Literal["fisher", "histogram", "ngram", "none"]
Normalisation = Literal["none", "global", "intra"]
PatchScore = Literal["linear", "direct", "gradient", "alone"]
Penalty = Literal["group", "l1", "l2"]

LARGEST_CONFIG = 2**18  # Bytes.


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FeatureSettings(Section, frozen=True):
    patch_sizes: Annotated[tuple[Annotated[float, Meta(ge=8)], ...], Meta(min_length=1)] = (
        *(16.0, 22.6, 32.0, 45.2, 64.0, 90.4, 128.0, 180.8, 256.0, 361.6),
    )
    stride: Literal[2, 4] = 4
    colour: bool = True

    def __post_init__(self) -> None:
        if list(self.patch_sizes) != sorted(set(self.patch_sizes)):
            raise ValueError("`patch_sizes` must rise")


class WordSettings(Section, frozen=True):
    """A vocabulary and the Fisher vector model that selects from it."""

    words: Annotated[int, Meta(ge=2)] = 1024
    dimensions: Annotated[int, Meta(ge=1, le=128)] = 80
    samples: Count = 150_000
    em_rounds: Annotated[int, Meta(ge=0)] = 4
    soft: bool = False
    normalisation: Normalisation = "intra"
    penalty: Penalty = "group"
    folds: Annotated[int, Meta(ge=2)] = 3
    # Candidates for lambda, as shares of the smallest that zeroes every weight.
    lambdas: Annotated[tuple[Annotated[float, Meta(gt=0)], ...], Meta(min_length=1)] = (
        *(0.7, 0.5, 0.35, 0.25),
    )
    patch_score: PatchScore = "linear"


class ImageSettings(WordSettings, frozen=True):
    """The first round, whose bags of patches are whole images."""

    salient_patches: Annotated[int, Meta(ge=0)] = 2500  # Per image; 0 keeps them all.


class CloseUpSettings(WordSettings, frozen=True):
    """A round for the paper's pipeline, whose bags are close-ups of what the first found."""

    words: Annotated[int, Meta(ge=2)] = 512
    dimensions: Annotated[int, Meta(ge=1, le=128)] = 64
    lambdas: Annotated[tuple[Annotated[float, Meta(gt=0)], ...], Meta(min_length=1)] = (0.15,)
    views: Annotated[int, Meta(ge=0, le=64)] = 0  # Of each sign; 0 leaves the round out.
    side: Annotated[int, Meta(ge=32, le=1024)] = 128


class SignSettings(WordSettings, frozen=True):
    """The second round, whose bags are the signs that the first found, and their look-alikes."""

    words: Annotated[int, Meta(ge=2)] = 128
    dimensions: Annotated[int, Meta(ge=1, le=128)] = 48
    samples: Count = 80_000
    lambdas: Annotated[tuple[Annotated[float, Meta(gt=0)], ...], Meta(min_length=1)] = (
        *(0.1, 0.07),
    )
    patch_score: PatchScore = "alone"
    examples: Annotated[int, Meta(ge=256)] = 12_000
    frames: Count = 400
    dense_trees: Annotated[int, Meta(ge=1, le=1024)] = 128
    sparse_trees: Annotated[int, Meta(ge=1, le=1024)] = 768
    network_steps: Count = 5000
    network_width: Annotated[int, Meta(ge=4, le=128)] = 24
    renders: Annotated[int, Meta(ge=50)] = 1200


class ClassifierSettings(Section, frozen=True):
    """The visual n-gram image classifier."""

    largest_side: Annotated[int, Meta(ge=48, le=4096)] = 256
    features: FeatureSettings = field(
        default_factory=lambda: FeatureSettings(patch_sizes=(16.0, 22.6, 32.0))
    )
    salient_patches: Annotated[int, Meta(ge=0)] = 0  # Per image; 0 keeps them all.
    words: Annotated[int, Meta(ge=2, le=1024)] = 512
    spacing: Annotated[float, Meta(ge=0.125, le=2)] = 0.5  # Between slots, in patch sides.
    trees: Annotated[int, Meta(ge=0, le=64)] = 8
    depth: Annotated[int, Meta(ge=0, le=5)] = 2
    pyramid: Annotated[int, Meta(ge=1, le=3)] = 2
    fisher_words: Annotated[int, Meta(ge=0, le=1024)] = 256
    cost: Annotated[float, Meta(gt=0)] = 10.0
    weight: Annotated[float, Meta(gt=0)] = 0.3  # Of the n-grams, beside a Fisher vector's 1.

    def __post_init__(self) -> None:
        if not self.trees and not self.fisher_words:
            raise ValueError("`trees` and `fisher_words` cannot both be 0")


class TrainSettings(Section, frozen=True):
    seed: Annotated[int, Meta(ge=0)] = 0
    validation_share: Annotated[float, Meta(gt=0, le=0.5)] = 0.15
    boxes: Literal["learnt", "components", "votes"] = "learnt"
    images: ImageSettings = field(default_factory=ImageSettings)
    close_ups: CloseUpSettings = field(default_factory=CloseUpSettings)
    signs: SignSettings = field(default_factory=SignSettings)
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)


class DetectSettings(Section, frozen=True):
    threshold: Share = 0.6
    row_odds: Annotated[float, Meta(ge=1)] = 1.0
    verifier: VerifierName = "ngram"
    gate: bool = True
    most_patches: Count = 1000
    most_candidates: Count = 40
    top_patches: Annotated[int, Meta(ge=0)] = 0  # For the paper's pipeline; 0 takes all.
    naming: bool = True
    working_height: Annotated[int, Meta(ge=64)] = 1080

    @property
    def row_threshold(self) -> float:
        """The score, of `row_odds` times the threshold's odds, from which a sighting counts fully
        toward a row. Among many looks at a window or an advert, some reach the threshold."""
        raised = self.row_odds * self.threshold
        return raised / (raised + 1 - self.threshold)


class Config(Section, frozen=True):
    features: FeatureSettings = field(default_factory=FeatureSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    detect: DetectSettings = field(default_factory=DetectSettings)


def shipped(folder: str) -> Path:
    """`configs` or `models`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def locate(name: str | Path, folder: str, suffix: str) -> Path:
    """The shipped file of that name, or else the user's path."""
    known = {path.stem: path for path in sorted(shipped(folder).glob(f"*{suffix}"))}
    known.pop("pictograms", None)  # The catalogue of drawings lies among the configs.
    path = known.get(str(name), Path(name))
    if not path.is_file():
        raise UsageError(f"{name}: no such file; give a path or one of {', '.join(known)}")
    return path


def load_config(name: str | Path | None = None, base: Config | None = None) -> Config:
    """`base` (the defaults, unless given) with the changes that the named file makes."""
    base = base or Config()
    if name is None:
        return base
    path = locate(name, "configs", ".yaml")
    try:
        if path.stat().st_size > LARGEST_CONFIG:
            raise UsageError(f"{path}: over the {LARGEST_CONFIG >> 10} KB limit for a config")
        changes = yaml.safe_load(path.read_bytes())
    except (yaml.YAMLError, OSError, RecursionError, ValueError) as error:
        raise UsageError(
            f"{path}: cannot be read as YAML: {' '.join(str(error).split())}"
        ) from None
    return override(base, changes or {}, str(path))


def override(base: Config, changes: Any, origin: str = "options") -> Config:
    try:
        merged = _merge(msgspec.to_builtins(base), changes, "")
        return msgspec.convert(merged, Config, strict=False)
    except (msgspec.ValidationError, ValueError) as error:
        raise UsageError(f"{origin}: {str(error).replace('$.', '')}") from None


def _merge(base: dict[str, Any], changes: Any, prefix: str) -> dict[str, Any]:
    if not isinstance(changes, dict):
        raise ValueError(f"expected `key: value` lines under `{prefix.rstrip('.') or 'the top'}`")
    merged = dict(base)
    for key, value in changes.items():
        if key not in base:
            close = difflib.get_close_matches(str(key).lower(), base, n=1)
            hint = f"did you mean `{close[0]}`?" if close else f"use one of {', '.join(base)}"
            raise ValueError(f"unknown setting `{prefix}{key}`; {hint}")
        nested = isinstance(base[key], dict)
        merged[key] = _merge(base[key], value or {}, f"{prefix}{key}.") if nested else value
    return merged
