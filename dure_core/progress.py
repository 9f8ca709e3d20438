"""How long-running work tells a listener how far it is."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the units done and their total."""


def unwatched(done: int, total: int) -> None:
    """The listener of work that nobody watches."""
