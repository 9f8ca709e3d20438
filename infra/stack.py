"""A team's services on this machine, without Docker.

python infra/stack.py up         PostgreSQL, S3, MLflow, Prefect, two Ray nodes and a worker, until Ctrl-C
python infra/stack.py secrets    only write .env, which the Compose stack reads too
"""

import argparse
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dure_core.errors import DureError
from dure_flows.adapters.processes import free_port, watching

INFRA = Path(__file__).resolve().parent
_START_SECONDS = 240


def settings(folder: Path, first_port: int) -> dict[str, str]:
    """The addresses and secrets in the folder's .env, which is written the first time."""
    file = folder / ".env"
    if not file.exists():
        postgres, mlflow, prefect, ray, s3 = range(first_port, first_port + 5)  # S3 takes three more
        passwords = "PGPASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY S3_INNER_KEY RAY_AUTH_TOKEN"
        passwords += " MLFLOW_TRACKING_PASSWORD MLFLOW_FLASK_SERVER_SECRET_KEY"
        values = {
            **{name: secrets.token_hex(20) for name in passwords.split()},
            "PREFECT_API_AUTH_STRING": f"admin:{secrets.token_hex(20)}",
            "MLFLOW_TRACKING_USERNAME": "admin",
            "POSTGRES_PORT": postgres,
            "MLFLOW_PORT": mlflow,
            "PREFECT_PORT": prefect,
            "RAY_PORT": ray,
            "S3_PORT": s3,
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow}",
            "PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api",
            # Else the client is sent to S3 under the server's name for it, which only containers can resolve.
            "MLFLOW_ENABLE_PROXY_MULTIPART_UPLOAD": "false",
            "MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD": "false",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{s3}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DURE_STORE": "s3://dure/store",
            "RAY_AUTH_MODE": "token",
            "DO_NOT_TRACK": "1",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        }
        folder.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text("".join(f"{name}={value}\n" for name, value in values.items()))
    return dict(line.split("=", 1) for line in file.read_text().splitlines() if "=" in line and line[0] != "#")


class Stack:
    def __init__(self, folder: Path, first_port: int) -> None:
        self.state, self.processes = folder.resolve() / "state", dict[str, subprocess.Popen[bytes]]()
        given = settings(folder, first_port)
        postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)  # Debian's is off PATH
        self.environment = given | {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], *postgres]),
            "RAY_ADDRESS": f"127.0.0.1:{given['RAY_PORT']}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
        }

    def up(self, nodes: int, node_prefix: Sequence[str] = ()) -> None:
        """Each Ray node gets an equal share of the cores, and a folder of its own. The first gets the GPUs."""
        for program, package in (("postgres", "PostgreSQL"), ("weed", "SeaweedFS"), ("ray", "DuRE's cluster extra")):
            if not shutil.which(program, path=self.environment["PATH"]):
                raise DureError(f"{program} is not on PATH. Install {package}.")
        for service in ("postgres", "s3", "mlflow", "prefect", "ray"):
            free_port(self.port(service))
        cores = f"--num-cpus={max(1, len(os.sched_getaffinity(0)) // nodes)}"
        self.start("postgres")
        self.start("s3")
        self.start("ray", "ray-head", cores, prefix=node_prefix)
        self.wait_for("postgres", "s3")
        self.start("mlflow")
        self.start("prefect")
        self.wait_for("ray")
        for number in range(1, nodes):
            self.start(f"ray-{number}", "ray-node", cores, "--num-gpus=0", prefix=node_prefix)
        self.wait_for("mlflow", "prefect")
        self.start("worker")

    def start(self, name: str, *arguments: str, prefix: Sequence[str] = ()) -> None:
        state, identity = self.state / name, dict[str, Any]()
        state.mkdir(0o700, parents=True, exist_ok=True)
        infra = INFRA
        if name == "postgres" and os.geteuid() == 0:  # it refuses to run as root, and may not see the checkout
            nobody, infra = pwd.getpwnam("nobody"), state
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for file in ("service", "databases.sql"):
                shutil.copy(INFRA / file, state)
            os.chown(state, nobody.pw_uid, nobody.pw_gid)
        own = {"STATE": str(state), "DURE_HOME": str(self.state / "homes" / name)}
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [*prefix, "sh", str(infra / "service"), *(arguments or [name])],
                env={**os.environ, **self.environment, **own},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **identity,
            )

    def stop(self, name: str) -> None:
        process = self.processes.pop(name)
        process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(20 if name == "postgres" else 5)  # SeaweedFS closes its files at once, and then lingers
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def port(self, name: str) -> int:
        return int(self.environment[f"{name.upper()}_PORT"])

    def log(self, name: str) -> Path:
        return self.state / f"{name}.log"

    def check(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise DureError(f"{name} has stopped. Its output is in {self.log(name)}.")

    def wait_for(self, *names: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        for name in names:
            while not _is_open(self.port(name)):
                self.check()
                if time.monotonic() > deadline:
                    raise DureError(f"{name} did not start. Its output is in {self.log(name)}.")
                time.sleep(0.2)


@contextmanager
def running(folder: Path, first_port: int) -> Iterator[Stack]:
    """A stack whose services, once started, end with the block."""
    stack = Stack(folder, first_port)
    with watching():
        try:
            yield stack
        finally:
            for name in reversed(list(stack.processes)):
                stack.stop(name)


def _is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _announce(folder: Path, values: Mapping[str, str]) -> None:
    print(f"MLflow:  {values['MLFLOW_TRACKING_URI']}\nPrefect: {values['PREFECT_API_URL'].removesuffix('/api')}")
    print(f"The passwords are in {folder / '.env'}. To use the services from a shell:")
    print(f"  set -a; . {folder / '.env'}; set +a", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("up", "secrets"))
    parser.add_argument("--folder", type=Path, default=INFRA, help="holds .env and the services' data")
    parser.add_argument("--first-port", type=int, default=8410, help="of eight, when .env is first written")
    parser.add_argument("--nodes", type=int, choices=range(1, 9), default=2, help="of the Ray cluster")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.action == "secrets":
            _announce(options.folder, settings(options.folder, options.first_port))
            return
        with running(options.folder, options.first_port) as stack:
            stack.up(options.nodes)
            _announce(options.folder, stack.environment)
            print("Press Ctrl-C to stop.", flush=True)
            while True:
                stack.check()
                time.sleep(1)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
    except (DureError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
