"""One colour per stage, the same in the window, the terminal and the page."""

from rich.text import Text

STAGE_COLOURS = {
    "decode": "#8798b3",
    "features": "#3b82f6",
    "appearance": "#14b8a6",
    "spatial": "#84cc16",
    "boxes": "#facc15",
    "naming": "#fb8c3c",
    "track": "#ec6aa8",
    "draw": "#a78bfa",
    "encode": "#6d5bd0",
    "work": "#3b82f6",
    "waiting": "#f5a524",
}


def stage_colour(stage: str) -> str:
    return STAGE_COLOURS.get(stage, "#64748b")


def share_bar(stage: str, share: float, width: int) -> Text:
    return Text("█" * round(width * share) or "▏", stage_colour(stage))
