"""Training a grid's cells, and the mean and spread of their scores."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from dure_core.evaluation import metrics
from dure_core.experiment.grid import Cell, Grid
from dure_core.files import read_json, write_json
from dure_core.model.pretrained import suited
from dure_core.selftrain import corpora, result
from dure_core.selftrain.algorithm import Recipe, SelfTraining, footprint
from dure_core.selftrain.layout import REPORT
from dure_core.selftrain.runner import Runner
from dure_core.settings import DataSettings
from dure_core.sharing import own_device
from dure_core.steps import step
from dure_core.store import Store

Report = dict[str, Any]
_SCORES = {
    "Dev F1": ("dev", "f1"),
    "Dev long tail": ("dev", "lt_f1"),
    "Precision": ("test", "precision"),
    "Recall": ("test", "recall"),
    "F1": ("test", "f1"),
    "Ign F1": ("test", "ign_f1"),
    "Frequent": ("test", "freq_f1"),
    "Long tail": ("test", "lt_f1"),
}


def recipes(
    grid: Grid, local: Callable[[str], Path], prepare: Callable[[corpora.Sources, DataSettings], Path]
) -> list[Recipe]:
    """One for each cell. Cells with the same data have it prepared once."""
    splits, made = dict[str, Path](), []
    for cell in grid.cells:
        if (key := repr((cell.files, cell.settings.data))) not in splits:
            splits[key] = prepare(cell.sources(local), cell.settings.data)
        made.append(Recipe(splits[key], suited(cell.settings), grid.frequent, keeps_last=grid.scores_last))
    return made


def grid_footprint(grid: Grid) -> int:
    distinct = {(c.settings.model, c.settings.rounds.teachers): c.settings for c in grid.cells}
    return max(footprint(settings, side_by_side=True) for settings in distinct.values())


def train_cell(store: Store, recipe: Recipe, *, device: str | None = None) -> Path:
    """All of a cell on one device. It waits for a step that another cell has begun, and takes its output."""
    return run_cell(Runner(store, device), recipe)


def in_pool(store: Store, recipe: Recipe) -> Path:
    return train_cell(store, recipe, device=own_device())


def run_cell(runner: Runner, recipe: Recipe) -> Path:
    training = SelfTraining(runner, recipe)
    rounds = list(training.rounds())
    chosen, data = training.chosen(rounds), read_json(recipe.corpora / corpora.SUMMARY)
    report = result.report_of(
        rounds, chosen, training.test(chosen), data | {"notices": data["notices"] + training.notices}
    )
    return runner.here(cell_report, report | {"key": training.key()})


@step(version=1)
def cell_report(out: Path, report: Report) -> None:
    write_json(out / REPORT, report)


def summary(cells: Sequence[Cell], reports: Iterable[Report]) -> list[dict[str, Any]]:
    """For each row its seeds, and each score's values with their mean and sample standard deviation."""
    rows: dict[str, list[tuple[int, Report]]] = defaultdict(list)
    for cell, report in zip(cells, reports, strict=True):
        splits = {"dev": report["rounds"][report["chosen"]]["dev"], "test": report["test"]}
        rows[cell.row].append((cell.settings.training.seed, splits))

    def described(values: list[float]) -> dict[str, Any]:
        return {
            "mean": statistics.mean(values),
            "spread": statistics.stdev(values) if values[1:] else None,
            "values": values,
        }

    return [
        {"row": row, "seeds": [seed for seed, _ in runs]}
        | {
            f"{s}_{k}": described([own[s][k] for _, own in runs])
            for s, k in _SCORES.values()
            if (first := runs[0][1][s]) and k in metrics.shown(first)
        }
        for row, runs in rows.items()
    ]


def table(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """A summary in percent, after a header."""
    columns = {title: key for title, parts in _SCORES.items() if any((key := "_".join(parts)) in row for row in rows)}

    def shown(score: dict[str, Any] | None) -> str:
        if not score:
            return "-"
        return f"{100 * score['mean']:.2f}" + ("" if score["spread"] is None else f" ± {100 * score['spread']:.2f}")

    body = [[row["row"], str(len(row["seeds"])), *(shown(row.get(key)) for key in columns.values())] for row in rows]
    return [["Variant", "Seeds", *columns], *body]
