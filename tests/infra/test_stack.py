"""Inbox, retrain, promote and serve on PostgreSQL, SeaweedFS, both servers, a work pool and two Ray nodes."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import psycopg2
import pytest

from dure_core import read_documents
from dure_core.documents.formats.jsonl import to_record
from infra.stack import INFRA
from tests.commands import finish, program, serving
from tests.services import hiding, s3_client, services

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def team(tmp_path_factory, data, quick, backbone):
    folder = tmp_path_factory.mktemp("team")
    with services() as stack:
        program("postgres", stack.environment["PATH"])
        (stack.state / "homes").mkdir(parents=True)
        stack.up(nodes=2, node_prefix=hiding(stack.state / "homes", tmp_path_factory.getbasetemp()))
        s3, env = s3_client(stack), {k: v for k, v in stack.environment.items() if k != "RAY_ADDRESS"}
        settings = quick | {"rounds": 1, "ranks": 2, "epochs": 20, "checkpoint_seconds": 3, "shard_size": 4}
        config = {"inbox": "inbox", "dev": "dev.jsonl", "settings": settings, "extract": {"out": "triples"}}
        s3.put_object(Bucket="dure", Key="schedule.json", Body=json.dumps(config | {"preset": "cpu"}))
        for key in ("inbox/labelled.jsonl", "inbox/unlabelled.jsonl", "dev.jsonl"):
            s3.upload_file(str(data / Path(key).name), "dure", key)

        def prefect(*arguments):
            own = {"PREFECT_HOME": str(folder / "prefect"), "DURE_CONFIG": "s3://dure/schedule.json"}
            try:
                return finish(folder, "--no-prompt", *arguments, module="prefect", env=env | own)[0]
            finally:
                print(stack.log("worker").read_text()[-8000:])

        prefect("work-pool", "create", "dure", "--type", "process", "--overwrite")
        prefect("deploy", "--all", "--prefect-file", INFRA / "prefect.yaml")
        prefect("deployment", "run", "retrain/dure", "--watch", "--watch-interval", 1)
        staged = json.loads(finish(folder, "models", "list", "--json", env=env)[0])
        finish(folder, "models", "promote", "dure", 1, "--to", "production", env=env)
        prefect("deployment", "run", "refresh/dure", "--watch", "--watch-interval", 1)
        yield SimpleNamespace(**locals())


def keys(team, prefix):
    return [item["Key"] for item in team.s3.list_objects_v2(Bucket="dure", Prefix=prefix).get("Contents", ())]


def test_the_run_stops_at_staging_with_a_model_that_has_learnt(team):
    (version,) = team.staged
    assert version["stages"] == ["staging"] and version["dev_f1"] > 0.9
    assert any(key.endswith("model.safetensors") for key in keys(team, "artifacts/"))
    assert any(key.endswith("checks/batch-000001.html") for key in keys(team, "artifacts/"))


def test_the_output_is_on_s3(team):
    lines = team.s3.get_object(Bucket="dure", Key="triples/changes/000001.jsonl")["Body"].read().splitlines()
    assert len({json.loads(line)["document"] for line in lines}) > 55 and keys(team, "triples/documents/")


def test_each_node_trained_a_rank_and_took_shards(team):
    seen = []
    for node in ("ray", "ray-1"):
        own = Path(f"/proc/{team.stack.processes[node].pid}/root{team.stack.state}/homes/{node}/steps/locks")
        seen.append({name.partition("-")[0] for name in (lock.name for lock in own.iterdir())})
    assert all({"initial", "pseudo_label"} <= names for names in seen), seen
    assert not keys(team, "store/steps/checkpoint-")


def test_workers_last_from_shard_to_shard(team):
    shards = [key for key in keys(team, "store/steps/pseudo_") if key.endswith("step.json")]
    workers = {json.load(team.s3.get_object(Bucket="dure", Key=key)["Body"])["worker"] for key in shards}
    assert len(shards) == 7 and len(workers) == 2


def test_after_pruning_the_production_model_still_serves(team, data):
    assert keys(team, "store/steps/trained-")
    finish(team.folder, "prune", "--days", 0, env=team.stack.environment)
    assert not keys(team, "store/steps/") and keys(team, "store/corpora/dure/batches/000001/")
    documents = list(read_documents(data / "test.jsonl"))
    with serving(team.folder, "models:/dure@production", env=team.env) as client:
        answer = client.post("/extract", json={"documents": list(map(to_record, documents))}).json()
    right = sum(
        [r["type"] for r in d["relations"]] == [g.relations[0].type]
        for d, g in zip(answer["documents"], documents, strict=True)
    )
    assert answer["model"] == "models:/dure/1" and right >= 11


def test_every_service_wants_credentials_and_keeps_other_origins_out(team):
    port, elsewhere = team.stack.port, {"Origin": "http://elsewhere.test"}
    with httpx.Client(trust_env=False, headers=elsewhere) as web:
        replies = [
            web.get(f"http://127.0.0.1:{port('mlflow')}/api/2.0/mlflow/registered-models/search"),
            web.post(f"http://127.0.0.1:{port('prefect')}/api/flow_runs/filter"),
            web.get(f"http://127.0.0.1:{port('s3')}/dure/dev.jsonl"),
            web.get(f"http://127.0.0.1:{port('s3') + 3}/buckets/dure/dev.jsonl"),
        ]
    assert all(reply.status_code in (401, 403) for reply in replies), replies
    assert not {reply.headers.get("access-control-allow-origin") for reply in replies} & {"*", *elsewhere.values()}
    with pytest.raises(psycopg2.OperationalError, match="password"):
        psycopg2.connect(host="127.0.0.1", port=port("postgres"), user="dure", password="wrong", dbname="mlflow")
    wrong = team.stack.environment | {"RAY_AUTH_TOKEN": "wrong"}
    status = subprocess.run(
        [Path(sys.executable).with_name("ray"), "status"], env=wrong, capture_output=True, text=True
    )
    assert status.returncode and "token" in (status.stdout + status.stderr).lower()


def test_ports_are_on_loopback_and_secrets_stay_out_of_logs_and_command_lines(team):
    processes = [p for top in team.stack.processes.values() for p in psutil.Process(top.pid).children(recursive=True)]
    processes += [psutil.Process(top.pid) for top in team.stack.processes.values()]
    alive = [p.as_dict(["net_connections", "cmdline"]) for p in processes if p.is_running()]
    listening = {c.laddr.ip for p in alive for c in p["net_connections"] or () if c.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1"}
    said = "".join(log.read_text() for log in team.stack.state.glob("*.log")) + str([p["cmdline"] for p in alive])
    secrets = [v[-40:] for k, v in team.env.items() if k.endswith(("PASSWORD", "_KEY", "TOKEN", "AUTH_STRING"))]
    assert len(secrets) == 7 and not any(secret in said for secret in secrets)
