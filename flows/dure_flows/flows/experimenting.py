"""A grid as a flow."""

from functools import cache
from pathlib import Path

from prefect import flow

from dure_core.experiment import cells
from dure_core.experiment.grid import Grid
from dure_core.files import read_json
from dure_core.selftrain import corpora, result
from dure_core.selftrain.layout import REPORT
from dure_core.settings import DataSettings
from dure_flows.adapters import console, storage
from dure_flows.flows.tasks import Tasks
from dure_flows.flows.workers import workers


def run(grid: Grid) -> list[cells.Report]:
    """Each cell's report."""
    width = cells.grid_footprint(grid)
    return workers().run(experiment, width, grid, width)


@flow(validate_parameters=False, persist_result=False)
def experiment(grid: Grid, width: int) -> list[cells.Report]:
    from dure_flows.adapters.tracking.runs import log_cell  # workers never need MLflow's seconds of imports

    tasks, reports, notice_once = Tasks(width), dict[int, cells.Report](), cache(console.notice)

    def prepare(sources: corpora.Sources, settings: DataSettings) -> Path:
        split, notices = tasks.prepare(sources, settings)
        for notice in read_json(split / corpora.SUMMARY)["notices"] + notices:
            notice_once(notice)
        return split

    def finished(number: int, folder: Path) -> None:
        cell, report = grid.cells[number], reports.setdefault(number, read_json(folder / REPORT))
        parameters = result.parameters(recipes[number].settings, report["data"]) | {"variant": cell.row}
        log_cell(grid.name, str(cell), parameters, recipes[number].corpora / corpora.SCHEMA, report)
        for notice in report["data"]["notices"]:
            notice_once(notice)
        f1 = report["rounds"][report["chosen"]]["dev"]["f1"]
        console.say(f"{len(reports)}/{len(recipes)} done: {cell}: dev F1 {100 * f1:.2f}")

    with console.progress("Validating and reading"):
        recipes = cells.recipes(grid, storage.local, prepare)
    if tasks.side_by_side([recipe.settings.ranks for recipe in recipes]):
        tasks.each("Cells", cells.train_cell, zip(recipes), finished)
    else:
        for number, recipe in enumerate(recipes):
            finished(number, cells.run_cell(tasks, recipe))
    return [reports[number] for number in range(len(recipes))]
