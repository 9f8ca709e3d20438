"""What cannot be run without Docker, Kubernetes or GitHub is checked statically."""

import json
import re
import subprocess

import pytest
import yaml

from infra.stack import INFRA, settings
from tests.commands import program


@pytest.mark.parametrize("files", [["compose.yaml"], ["compose.yaml", "compose.cuda.yaml"]])
def test_compose_resolves_with_generated_secrets_and_publishes_only_on_loopback(tmp_path, files):
    command = [
        program("docker-compose"),
        *(f"--file={INFRA / name}" for name in files),
        "--env-file",
        tmp_path / ".env",
    ]
    (tmp_path / ".env").touch()
    assert subprocess.run([*command, "config"], capture_output=True, env={}).returncode
    (tmp_path / ".env").unlink()
    settings(tmp_path, 8410)
    services = json.loads(subprocess.check_output([*command, "config", "--format=json"], env={}))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"] * 3
    script, image = (INFRA / "service").read_text(), (INFRA / "Dockerfile").read_text()
    for service in (service for service in services.values() if service.get("command")):
        own = re.search(rf"^{service['command'][0]}\)$(.*?);;", script, re.M | re.S)[1]
        needed = set(re.findall(r"\$\(*\{?([A-Z][A-Z0-9_]+)(?![A-Z0-9_=:])", own)) - set(re.findall(r"(\w+)=", own))
        assert needed <= {*service["environment"], "STATE"}
        assert "build" not in service or f" AS {service['build']['target']}\n" in image


def test_secrets_are_new_each_time_private_and_ignored(tmp_path):
    one, two = (settings(tmp_path / name, 8410) for name in "ab")
    assert one["PGPASSWORD"] != two["PGPASSWORD"] and settings(tmp_path / "a", 1) == one
    assert (tmp_path / "a/.env").stat().st_mode & 0o077 == 0
    assert "/infra/.env" in (INFRA.parent / ".gitignore").read_text().split()


def test_every_pod_takes_its_token_from_the_secret():
    cluster, worker = yaml.safe_load_all((INFRA / "kuberay.yaml").read_text())
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"], worker["spec"]):
        (container,) = group["template"]["spec"]["containers"]
        assert container["envFrom"] and {"name": "RAY_AUTH_MODE", "value": "token"} in container["env"]


def test_the_workflows_pass_actionlint():
    workflows = list((INFRA.parent / ".github/workflows").iterdir())
    assert workflows and subprocess.run([program("actionlint"), *workflows]).returncode == 0
