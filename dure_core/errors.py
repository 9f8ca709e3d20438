"""Faults that a user can mend, and the findings gathered on the way through a corpus."""

import difflib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

SHOWN_FAULTS = 200
DISK_FULL = "The disk is full. Free some space, as with `dure prune`, and run again."


class DureError(Exception):
    """A fault whose message is all that the user needs: no traceback is shown for it."""


@contextmanager
def explained() -> Iterator[None]:
    """A full disk becomes a message, whichever library met it and however that library reports it."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            if "No space left on device" in str(cause) or "database or disk is full" in str(cause):
                raise DureError(DISK_FULL) from error
            cause = cause.__cause__ or cause.__context__
        raise


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice closest to a mistyped word, if there is one."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


@dataclass
class Findings:
    """Faults, which make a corpus unusable, and notices, which count what was tolerated."""

    faults: list[str] = field(default_factory=list)
    fault_count: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    first_places: dict[str, str] = field(default_factory=dict)

    def fault(self, place: str, cause: str) -> None:
        self.fault_count += 1
        if len(self.faults) < SHOWN_FAULTS:
            self.faults.append(f"{place}: {cause}")

    def notice(self, place: str, what: str, count: int = 1) -> None:
        if count:
            self.counts[what] += count
            self.first_places.setdefault(what, place)

    @property
    def notices(self) -> list[str]:
        return [f"{what}: {n} (first: {self.first_places[what]})" for what, n in self.counts.items()]

    def log(self) -> None:
        for notice in self.notices:
            logging.getLogger("dure_core").warning("%s", notice)

    def raise_faults(self) -> None:
        if self.fault_count == 1:
            raise DureError(self.faults[0])
        if self.fault_count:
            hidden = self.fault_count - len(self.faults)
            lines = [f"{self.fault_count} faults:", *self.faults, *[f"and {hidden} more"] * (hidden > 0)]
            raise DureError("\n  ".join(lines))
