"""The real services of infra/, on free ports."""

import shlex
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3

from infra import stack
from tests.commands import program


def _first_free_port():
    """Of eight in a row. Some services also take their own plus 10,000."""
    for first in range(20_000, 22_000, 8):
        with suppress(OSError), ExitStack() as probes:
            for port in range(first, first + 8):
                for own in (port, port + 10_000):
                    probes.enter_context(socket.create_server(("127.0.0.1", own)))
            return first
    raise AssertionError("no ports are free")


@contextmanager
def services():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)  # PostgreSQL does not run as root
        with stack.running(Path(folder), _first_free_port()) as running:
            program("weed")
            yield running


def s3_client(running):
    values = running.environment
    keys = values["AWS_ACCESS_KEY_ID"], values["AWS_SECRET_ACCESS_KEY"]
    return boto3.Session(*keys, region_name="us-east-1").client("s3", endpoint_url=values["AWS_ENDPOINT_URL_S3"])


def hiding(*folders):
    """The start of a command that sees these folders empty and its own, where the system allows that."""
    mounts = " && ".join(f"mount -t tmpfs hidden {shlex.quote(str(folder))}" for folder in folders)
    prefix = ["unshare", "--mount", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    return prefix if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0 else []
