"""Running `dure` as a user does, in a process of its own."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest

SERVICES = ("PREFECT_", "MLFLOW_", "RAY_", "AWS_", "DURE_")


def start(folder, *arguments, env=None, module="dure_flows"):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(SERVICES)}
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env=environment | {"DURE_HOME": str(folder / "home")} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )


def finish(folder, *arguments, code=0, **how):
    """The command's standard output and error."""
    with start(folder, *arguments, **how) as process:
        try:
            out, err = process.communicate(timeout=600)
        finally:
            process.kill()
    assert process.returncode == code and "Traceback" not in err, out + err
    return out, err


@contextmanager
def serving(folder, model, *options, env=None):
    with start(folder, "serve", model, "--port", 0, *options, env=env) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]


def wait_until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while True:
        began = time.thread_time()
        if condition():
            return
        assert time.monotonic() < deadline
        time.sleep(0.02 + 20 * (time.thread_time() - began))  # asking must not take the cores from what is awaited


def strays(folder):
    processes = psutil.process_iter(["environ"], ad_value=None)
    return [p for p in processes if (p.info["environ"] or {}).get("DURE_HOME") == str(folder / "home")]


def program(name, path=None):
    """Where a program is. Without it the test is skipped, except in CI, which installs them all."""
    if not (found := shutil.which(name, path=path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found
