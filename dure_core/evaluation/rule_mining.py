"""The rules that labels follow, and those among them that mend a model's predictions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from dure_core.model.adjustment import Rule

Fact = tuple[int, int, int, str]
"""Text, head, tail and relation."""
Premise = tuple[Literal["same", "inverse", "chain"], str, str | None]
_LEAST_SUPPORT, _LEAST_CONFIDENCE = 3, 0.3
_SPARE_PRECISION, _SPARE_TRIPLES = 0.05, 1.5  # what a rule must gain beyond breaking even, so that luck is not enough


def _premises(facts: Collection[Fact]) -> Iterator[tuple[Premise, tuple[int, int, int]]]:
    """Each premise that holds, and the pair that it speaks of."""
    onward = defaultdict(list)
    for text, head, tail, relation in facts:
        onward[text, head].append((tail, relation))
    for text, head, tail, relation in facts:
        yield ("same", relation, None), (text, head, tail)
        yield ("inverse", relation, None), (text, tail, head)
        yield from ((("chain", relation, then), (text, head, end)) for end, then in onward[text, tail] if end != head)


def mined(labels: Collection[Fact]) -> dict[Rule, tuple[int, int]]:
    """The rules that often hold, each with the number of cases in which it does, and of all cases."""
    between, cases, support = defaultdict(list), Counter[Premise](), Counter[tuple[Premise, str]]()
    for text, head, tail, relation in labels:
        between[text, head, tail].append(relation)
    for premise, pair in set(_premises(labels)):
        cases[premise] += 1
        support.update((premise, implied) for implied in between.get(pair, ()) if premise != ("same", implied, None))
    return {
        Rule(*premise, implied): (count, cases[premise])
        for (premise, implied), count in support.items()
        if count >= max(_LEAST_SUPPORT, _LEAST_CONFIDENCE * cases[premise])
    }


def applied(rules: Iterable[Rule], facts: Collection[Fact]) -> Iterator[tuple[Rule, Fact]]:
    """What each rule makes of the facts."""
    by_premise = defaultdict[Premise, list[Rule]](list)
    for rule in rules:
        by_premise[rule.kind, rule.given, rule.onward].append(rule)
    for premise, pair in _premises(facts):
        yield from ((rule, (*pair, rule.implied)) for rule in by_premise.get(premise, ()))


def gainful(gold: set[Fact], predicted: set[Fact]) -> dict[Rule, float]:
    """Mined rules that raise the predictions' F1, the best first, each with the precision of what it adds.

    Triples raise F1 if their precision is above half of it.
    """
    added = defaultdict[Rule, set[Fact]](set)
    for rule, fact in applied(mined(gold), predicted):
        added[rule].add(fact)
    needed = len(gold & predicted) / max(1, len(gold) + len(predicted)) + _SPARE_PRECISION
    chosen, taken = dict[Rule, float](), predicted
    while True:
        fresh = {rule: added[rule] - taken for rule in sorted(added, key=repr)}
        gains = {rule: len(own & gold) - needed * len(own) for rule, own in fresh.items()}
        if not (added := defaultdict(set, {r: fresh[r] for r, gain in gains.items() if gain > _SPARE_TRIPLES})):
            return chosen
        best = max(added, key=gains.__getitem__)
        taken = added.pop(best)
        chosen[best] = (len(taken & gold) + 1) / (len(taken) + 2)
