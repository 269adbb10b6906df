"""A live session in the terminal."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from tsdetect.live.session import Session
from tsdetect.live.sinks import limit_text
from tsdetect.reports.drawing import label
from tsdetect.reports.palette import share_bar

REFRESH_SECONDS = 0.25


def show_dashboard(session: Session, console: Console, title: str) -> None:
    """Redraw until the session ends. Messages scroll above it."""
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while not session.ended.wait(REFRESH_SECONDS):
            live.update(dashboard(session, title), refresh=True)


def dashboard(session: Session, title: str) -> RenderableType:
    reading, latest = session.meter.read(), session.latest
    body: RenderableType = Text("waiting for the first frame")
    if reading and latest:
        total = sum(reading.stage_ms.values()) or 1.0
        stages = Table.grid(Column(), Column(justify="right"), Column(), padding=(0, 2))
        for stage, ms in reading.stage_ms.items():
            stages.add_row(stage, f"{ms:5.1f} ms", share_bar(stage, ms / total, 40))
        in_view = ", ".join(map(label, latest.steady)) or "none"
        body = Group(
            Text.assemble(
                (f" {limit_text(session.speed_limit)} ", "bold reverse"), _where(session)
            ),
            Text(reading.headline, "bold"),
            stages,
            Text(f"frames: {reading.frames}   signs: {session.signs}   in view: {in_view}"),
        )
    return Panel(body, title=Text(title), subtitle="Ctrl-C stops", width=72, border_style="dim")


def _where(session: Session) -> str:
    if session.receiver is None:
        return ""
    fix = session.receiver.fix
    return f"   at {fix.latitude:.5f}, {fix.longitude:.5f}" if fix else "   no position"
