"""Console output. Progress and notices go to standard error, which leaves standard output for the result."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Protocol

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

if TYPE_CHECKING:
    from thinkworth.runner.runs.protocol import Step

MIN_STEP_SECONDS = 5  # a log omits shorter steps

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class ProgressCallback(Protocol):
    def __call__(self, step: str, fraction: float | None, detail: str = "", steps: Sequence[Step] = ()) -> None: ...


def sanitize_text(text: str) -> str:
    """Replace control characters in `text`, to prevent terminal escape injection."""
    return _CONTROL_CHARACTER_PATTERN.sub("\ufffd", text)


def print_notice(message: str, style: str = "") -> None:
    stderr_console.print(sanitize_text(message), style=style, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback. It draws `steps` and a bar in a terminal, and otherwise logs changes and every 10%."""
    columns = [
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
    ]
    progress = Progress(*columns, console=stderr_console)
    task, logged_states = progress.add_task("Starting", detail="", total=1), dict[str | None, object]()

    def log_change(source: str | None, state: object, message: str) -> None:
        if logged_states.get(source) != state:
            logged_states[source] = state
            print_notice(message)

    def update_progress(step: str, fraction: float | None, detail: str = "", steps: Sequence[Step] = ()) -> None:
        detail = detail or ("" if fraction is None else f"{fraction:.0%}")
        progress.update(task, description=sanitize_text(step), completed=min(fraction or 0, 0.999), detail=detail)
        lines = [f"{entry.name}: {entry.summary}" for entry in steps]
        live.update(Group(*(Text(sanitize_text(line)) for line in lines), progress))
        if not stderr_console.is_terminal:
            log_change(None, (step, int((fraction or 0) * 10)), f"{step}: {detail}" if detail else step)
            for entry, line in zip(steps, lines, strict=True):
                is_concurrent = entry.status == "running" and entry.detail not in ("", step)
                if entry.seconds >= MIN_STEP_SECONDS and (is_concurrent or entry.status == "done"):
                    log_change(entry.name, (entry.status, entry.detail, int((entry.done or 0) * 10)), line)

    live = Live(progress, console=stderr_console, transient=True, refresh_per_second=10)
    with live if stderr_console.is_terminal else nullcontext():
        yield update_progress
