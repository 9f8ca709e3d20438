"""Messages and progress on standard error. Users' text is shown as text."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from dure_core.progress import Progress
from dure_flows.adapters.home import s3_copies

_errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_SECONDS = 20
_library = logging.getLogger("dure_core")
_listeners: list[Callable[[str], None]] = []


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def as_given(message: str) -> str:
    """The message with each local copy of an S3 object called by its address."""
    return message.replace(f"{s3_copies()}/", "s3://")


def say(message: str) -> None:
    text = printable(as_given(message))
    _errors.print(text)
    for listener in _listeners:
        listener(text)


@contextmanager
def copied_to(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def notice(message: str) -> None:
    say(f"Note: {message}")


def show_library_notices() -> None:
    _send_library_notices(notice)


@contextmanager
def library_notices() -> Iterator[list[str]]:
    """Gather them in a list, in place of showing them."""
    gathered, before = list[str](), _library.handlers
    _send_library_notices(gathered.append)
    try:
        yield gathered
    finally:
        _library.handlers = before


def _send_library_notices(receiver: Callable[[str], None]) -> None:
    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            receiver(record.getMessage())

    _library.handlers, _library.propagate = [Notices(logging.WARNING)], False


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print to standard output, where results go."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


@contextmanager
def progress(title: str) -> Iterator[Progress]:
    """A bar with the time left, or in a log a line now and then."""
    columns = (
        "{task.description}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        "left:",
        bars.TimeRemainingColumn(),
    )
    began = logged = time.monotonic()
    bar = bars.Progress(
        *columns,
        console=_errors,
        transient=True,
        disable=not _errors.is_terminal,
        refresh_per_second=2,
        speed_estimate_period=600,
    )
    task = bar.add_task(title, total=None)

    def update(done: int, total: int) -> None:
        nonlocal logged
        if bar.tasks[0].total is None:  # what a resumed run had done says nothing about its speed
            bar.reset(task, total=total, completed=done)
        bar.update(task, completed=done)
        left = bar.tasks[0].time_remaining
        if bar.disable and left and time.monotonic() - logged >= _LOG_SECONDS:
            say(f"{title}: {done}/{total}, {timedelta(seconds=round(left))} left")
            logged = time.monotonic()

    with nullcontext() if bar.disable else bar:
        yield update
    say(f"{title}: done in {timedelta(seconds=round(time.monotonic() - began))}")
