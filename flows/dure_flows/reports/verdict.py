"""The report's opening sentences."""

import math
from collections.abc import Iterator, Sequence

from dure_core.documents.profile import LEAST_TO_LEARN
from dure_core.evaluation.metrics import has_long_tail
from dure_flows.reports.outcome import Outcome, Row

_NAMED = 3
_LEAST_GOLD, _LEAST_CHANGE = 5, 0.02


def sentences(outcome: Outcome) -> Iterator[tuple[str, str]]:
    """Each after its heading."""
    yield "Result", _result(outcome)
    if len(outcome.compared) > 1:
        yield "Improved", _changed(outcome, 1) or "No relation gained clearly."
        yield "Got worse", _changed(outcome, -1) or "No relation lost clearly."
    yield "Label next", _to_label(outcome)


def _result(outcome: Outcome) -> str:
    before, after = outcome.compared[0]["dev"], outcome.compared[-1]["dev"]
    if len(outcome.compared) == 1:
        text = f"Dev F1 is {100 * before['f1']:.1f}. There was no round of self-training."
    else:
        verb = "raised" if outcome.report["chosen"] else "took"
        text = f"Self-training {verb} dev F1 from {100 * before['f1']:.1f} to {100 * after['f1']:.1f}"
        if has_long_tail(after):
            text += f", and long-tail F1 went from {100 * before['lt_f1']:.1f} to {100 * after['lt_f1']:.1f}"
        text += "." if outcome.report["chosen"] else ". That is no gain, so the saved model is the one from before."
    return text + (f" On the test set, F1 is {100 * test['f1']:.1f}." if (test := outcome.report["test"]) else "")


def _changed(outcome: Outcome, sign: int) -> str:
    """A change counts for more the more dev triples it rests on."""
    rows = [row for row in outcome.relations if row.gold >= _LEAST_GOLD and sign * (row.change or 0) >= _LEAST_CHANGE]
    rows.sort(key=lambda row: -abs(row.change or 0) * math.sqrt(row.gold))
    named = [f"“{r.name}” ({' to '.join(f'{100 * (t.f1 or 0):.0f}' for t in r.tallies)})" for r in rows[:_NAMED]]
    return f"F1 {'rose' if sign > 0 else 'fell'} for {_listed(named, len(rows))}." if rows else ""


def _to_label(outcome: Outcome) -> str:
    """A further label helps most where the saved model misses much and has few."""

    def lacking(row: Row) -> int:
        return row.gold - row.tallies[-1 if outcome.report["chosen"] else 0].correct

    rows = sorted(filter(lacking, outcome.relations), key=lambda row: -lacking(row) / (row.trained + LEAST_TO_LEARN))
    named = [f"“{r.name}” ({r.trained} labelled, {lacking(r)} of {r.gold} not found)" for r in rows[:_NAMED]]
    text = (
        f"More of {_listed(named, len(named))}."
        if rows
        else "The model finds every dev triple, so dev needs harder texts."
    )
    if rare := sum(row.trained < LEAST_TO_LEARN for row in outcome.relations):
        text += f" Relations with under {LEAST_TO_LEARN} training triples: {rare}."
    return text


def _listed(named: Sequence[str], total: int) -> str:
    *first, last = [*named, f"{total - len(named)} more"] if total > len(named) else named
    return f"{', '.join(first)} and {last}" if first else last
