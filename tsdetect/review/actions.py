"""What the page can ask for. Decoding checks every field."""

from typing import Annotated

from msgspec import Meta, Struct

from tsdetect.results import Unit

Word = Annotated[str, Meta(min_length=1, max_length=120, pattern=r"\A\w[\w .-]*\Z")]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


class Name(Struct):
    family: Word
    name: Word | None = None
    value: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    unit: Unit | None = None


class Action(Struct, kw_only=True, tag_field="do", tag=str.lower):
    """The page makes up `id`, so that an action sent twice is done once. `list` says which list
    it shows, and `signs` are ids, each with the revision that the user saw."""

    id: Word
    list: str
    signs: tuple[tuple[int, int], ...] = ()


class Confirm(Action):
    pass


class Reject(Action):
    pass


class Reset(Action):
    pass


class Merge(Action):
    """Into the first sign."""


class Rename(Action):
    to: Name


class Move(Action):
    position: tuple[Latitude, Longitude]


class Turn(Action):
    facing: Annotated[float, Meta(ge=0, lt=360)]


class Add(Action):
    """At a `position`, or in a `box`: at `time` of the source's video, or in a sign's photo."""

    to: Name
    source: Annotated[int, Meta(ge=0)]
    position: tuple[Latitude, Longitude] | None = None
    box: tuple[Fraction, Fraction, Fraction, Fraction] | None = None
    time: Annotated[float, Meta(ge=0)] = 0.0
    photo_of: int | None = None


class Undo(Action):
    of: Word


AnyAction = Confirm | Reject | Reset | Merge | Rename | Move | Turn | Add | Undo
