"""Commands that talk to a server: ui and datasets."""

import shlex
import webbrowser
from argparse import Namespace
from pathlib import Path

from dure_core.errors import DureError
from dure_flows.adapters import console
from dure_flows.adapters.datasets import DATASETS, fetch
from dure_flows.adapters.home import home
from dure_flows.adapters.processes import free_port, server, watching


def ui(options: Namespace) -> None:
    from dure_flows.adapters.tracking.client import tracking_uri
    from dure_flows.adapters.tracking.runs import comparison_page

    page, store = comparison_page(options.name), tracking_uri()

    def show(address: str) -> None:
        print(f"{address}/{page}", flush=True)
        if not options.no_browser:
            webbrowser.open(f"{address}/{page}")

    if store.startswith(("http://", "https://")):
        show(store.rstrip("/"))
        return
    port, log = free_port(options.port or 0), home("mlflow") / "server.log"
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--artifacts-destination", str(home("mlflow", "artifacts"))]
    environment = {"MLFLOW_BACKEND_STORE_URI": store, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    address = f"http://127.0.0.1:{port}"
    with watching(), server(command, environment, f"{address}/health", log) as process:
        show(address)
        console.say("Press Ctrl-C to stop the server.")
        process.wait()
    raise DureError(f"The MLflow server stopped. Its output is in {log}.")


def datasets(options: Namespace) -> None:
    out = options.out or Path(options.name)
    with console.progress(f"Downloading {options.name}") as progress:
        fetch(DATASETS[options.name], out, options.mirror, progress)
    train, dev, test, names = (shlex.quote(str(out / file.name)) for file in DATASETS[options.name])
    print("Re-DocRED is by Tan et al. (2022), on DocRED by Yao et al. (2019), under the MIT licence. Next:")
    print(f"  dure train --labelled {train} --dev {dev} --test {test} --schema {names} --out redocred-run")
