"""The experiment command."""

import json
from argparse import Namespace

from dure_core.experiment.cells import summary, table
from dure_core.experiment.grid import Grid
from dure_flows.adapters import console, storage
from dure_flows.adapters.devices import has_gpus
from dure_flows.cli.training import warm_up
from dure_flows.flows.server import orchestration


def experiment(options: Namespace) -> None:
    grid = Grid.load(options.file, storage.local, has_gpus)
    with orchestration(meanwhile=warm_up):
        from dure_flows.flows.experimenting import run

        rows = summary(grid.cells, run(grid))
    if options.json:
        print(json.dumps(rows))
    else:
        header, *body = table(rows)
        console.print_table(header, body)
    console.say(f"Each cell is a run of the MLflow experiment {grid.name!r}. See them with `dure ui`.")
