"""Train a grid on a bare worker, without Prefect or MLflow."""

import argparse
import logging
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

import torch

from dure_core.documents.corpus import scan
from dure_core.errors import DureError, Findings, explained
from dure_core.experiment import cells
from dure_core.experiment.grid import Grid
from dure_core.files import read_json
from dure_core.hardware import devices
from dure_core.selftrain import corpora
from dure_core.selftrain.layout import REPORT
from dure_core.settings import DataSettings
from dure_core.sharing import become_worker, workers_per_device
from dure_core.store import Store


def _local(address: str) -> Path:
    if address.startswith("s3://"):
        raise DureError(f"{address}: a bare worker reads only its own disk. Copy the file there.")
    return Path(address).expanduser()


def _prepare(store: Store, sources: corpora.Sources, settings: DataSettings) -> Path:
    findings = Findings()
    for files in (sources.labelled, sources.dev, sources.test, sources.distant, sources.unlabelled):
        for document in scan(files, findings, labels=files is not sources.unlabelled):
            document.check(findings)
    findings.raise_faults()
    split = corpora.prepare(store, sources, settings)
    for notice in read_json(split / corpora.SUMMARY)["notices"]:
        logging.getLogger("dure_core").warning("%s", notice)
    return split


def run(file: str, store: Store) -> list[list[str]]:
    grid = Grid.load(file, _local, torch.cuda.is_available)
    recipes, reports = cells.recipes(grid, _local, partial(_prepare, store)), []
    each = min(workers_per_device(cells.grid_footprint(grid)), -(-len(recipes) // len(devices())))
    alone = each * len(devices()) == 1 or any(recipe.settings.ranks.uses_zero for recipe in recipes)
    with ProcessPoolExecutor(
        each * len(devices()), multiprocessing.get_context("spawn"), become_worker, (each,)
    ) as pool:
        trained = (
            map(partial(cells.train_cell, store), recipes)
            if alone
            else pool.map(partial(cells.in_pool, store), recipes)
        )
        for cell, folder in zip(grid.cells, trained, strict=True):
            reports.append(read_json(folder / REPORT))
            print(f"{len(reports)}/{len(recipes)} done: {cell}", file=sys.stderr)
    return cells.table(cells.summary(grid.cells, reports))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m dure_core.experiment", description=__doc__)
    parser.add_argument("file", metavar="FILE", help="the grid; steps are kept in DURE_HOME (default: .dure)")
    options, home = parser.parse_args(), Path(os.environ.get("DURE_HOME") or ".dure").expanduser().resolve()
    try:
        with explained():
            print(*map("\t".join, run(options.file, Store(home / "steps"))), sep="\n")
    except (DureError, OSError) as error:
        sys.exit(f"Error: {error}")
    except (BrokenProcessPool, KeyboardInterrupt):
        sys.exit("Stopped, or a worker died. Run the same command again to resume.")
