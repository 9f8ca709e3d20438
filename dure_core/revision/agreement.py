"""How far reviewers agree."""

from collections.abc import Mapping


def fleiss_kappa(tallies: Mapping[tuple[int, int], int]) -> float | None:
    """`tallies` count the questions with each number of yeses and noes. Those with one answer say nothing.

    None if no question has two answers, or all answers are the same.
    """
    rated = {answers: count for answers, count in tallies.items() if sum(answers) > 1}
    yeses, noes = (sum(answers[side] * count for answers, count in rated.items()) for side in (0, 1))
    if not (yeses and noes):
        return None
    alike = sum(n * (yes * (yes - 1) + no * (no - 1)) / ((yes + no) * (yes + no - 1)) for (yes, no), n in rated.items())
    by_chance = (yeses**2 + noes**2) / (yeses + noes) ** 2
    return (alike / sum(rated.values()) - by_chance) / (1 - by_chance)
