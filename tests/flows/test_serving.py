import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from dure_core import DureError, Extractor
from dure_core.documents.formats.jsonl import to_record
from dure_flows import promotion
from dure_flows.adapters.processes import free_port, server, watching
from dure_flows.adapters.tracking.client import tracking_uri
from dure_flows.serving import shapes
from dure_flows.serving.batching import Batcher, Full, Served
from tests.commands import serving, wait_until
from tests.pages.looking import HOSTILE, fits, opened
from tests.registry import register
from tests.samples import easy

RECORDS = list(map(to_record, easy(32, 8)))
TOKEN = "a-token-for-tests-only"


def triples(records):
    return [(d["id"], [(r["head"], r["type"], r["tail"]) for r in d["relations"]]) for d in records]


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


@pytest.fixture(scope="module")
def service(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("service")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DURE_HOME", str(folder / "home"))
        register(trained, folder / "1")
        register(trained, folder / "2", ["works in"])
        promotion.promote("dure", 1, "production")
        limits = "--poll", 0.1, "--max-megabytes", 0.1, "--max-documents", 40
        with serving(folder, "models:/dure@production", *limits) as client:
            yield SimpleNamespace(client=client, folder=folder)


def test_it_answers_as_the_library_does_and_as_openapi_says(service, trained):
    answer = service.client.post("/extract", json={"documents": RECORDS}).json()
    assert answer["documents"] == list(map(to_record, Extractor.load(trained.model).extract(RECORDS)))
    assert shapes.Answer.model_validate(answer).model_dump(exclude_unset=True) == answer
    described = service.client.get("/openapi.json").json()
    body = described["paths"]["/extract"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    easy_text = "Anna works in Rome. The file is number 12."
    document = body["properties"]["documents"]["items"]["anyOf"][0]["$ref"]
    assert document.rpartition("/")[2] in described["components"]["schemas"]
    (raw,) = service.client.post("/extract", json={"documents": [easy_text]}).json()["documents"]
    assert [relation["type"] for relation in raw["relations"]] == ["works in"]


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"content": b"{"}, 400, "not JSON"),
        ({"json": RECORDS[0]}, 422, '"documents"'),
        ({"json": {"documents": [RECORDS[0] | {"text": "A"}, {"id": "x"}, 7]}}, 422, "4 faults"),
        ({"json": {"documents": RECORDS * 2}}, 413, "at most 40"),
        ({"content": b" " * 100_001}, 413, "0.1 MB"),
        ({"content": iter([b" " * 60_000] * 2)}, 413, "0.1 MB"),
        ({"json": {"documents": []}, "headers": {"Origin": "http://elsewhere.test"}}, 403, "origin"),
        ({"json": {"documents": []}, "headers": {"Host": "elsewhere.test"}}, 400, "host"),
    ],
)
def test_a_bad_request_gets_its_cause(service, request_, status, cause):
    reply = service.client.post("/extract", **request_)
    assert reply.status_code == status and cause in reply.text.replace('\\"', '"')


def test_the_front_page_shows_a_pasted_text(service, browser):
    with opened(browser, str(service.client.base_url), 360) as page:
        for text, part, shown in (
            ("Anna works in Rome. The file is number 12.", ".edge", "works in"),
            (HOSTILE, ".text", HOSTILE),
        ):
            page.get_by_label("Text", exact=True).fill(text)
            page.keyboard.press("Control+Enter")
            expect(page.locator(part)).to_have_text(shown)
        assert fits(page)
    assert service.client.post("/view", json={"documents": []}, headers={"Origin": "null"}).status_code == 403


def test_a_registered_version_serves_with_mlflow(service, monkeypatch):
    port = free_port()
    command = ["mlflow", "models", "serve", "-m", "models:/dure/1", "--env-manager", "local", "--port", str(port)]
    environment = {"MLFLOW_TRACKING_URI": tracking_uri(), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with watching(), server(command, environment, f"http://127.0.0.1:{port}/ping", service.folder / "log"):
        for form in ("inputs", "dataframe_records"):
            reply = httpx.post(f"http://127.0.0.1:{port}/invocations", json={form: RECORDS}, trust_env=False)
            assert reply.status_code == 200, reply.text
            assert triples(reply.json()["predictions"]) == triples(RECORDS)
        bad = httpx.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": [{"id": "x"}]}, trust_env=False)
        assert bad.status_code == 400 and "is missing" in bad.text


def test_32_clients_are_batched_and_none_fails_across_a_promotion(service):
    def ask(record):
        answers = []
        with httpx.Client(base_url=service.client.base_url, timeout=60, trust_env=False, verify=False) as client:
            while not answers or answers[-1]["model"] != "models:/dure/2":
                answers.append(client.post("/extract", json={"documents": [record]}).raise_for_status().json())
        return answers

    before = {name: metric(service.client, f"dure_batch_documents_{name}") for name in ("sum", "count")}
    with ThreadPoolExecutor(32) as clients:
        asked = [clients.submit(ask, record) for record in RECORDS]
        wait_until(lambda: metric(service.client, "dure_batch_documents_sum") > before["sum"] + 200)
        promotion.promote("dure", 2, "production", force=True)
    for record, future in zip(RECORDS, asked, strict=True):
        *old, new = future.result()
        assert old and all(triples(answer["documents"]) == triples([record]) for answer in old)
        assert bool(new["documents"][0]["relations"]) == (record["relations"][0]["type"] == "born in")
    documents, batches = (metric(service.client, f"dure_batch_documents_{name}") - before[name] for name in before)
    assert documents > 2 * batches and service.client.get("/health").json()["model"] == "models:/dure/2"


def test_a_token_is_needed_off_loopback_and_checked_once_set(dure, trained, tmp_path):
    assert "needs a token" in dure("serve", trained.model, "--host", "0.0.0.0").err
    with serving(tmp_path, trained.model, env={"DURE_TOKEN": TOKEN}) as client:
        headers = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {TOKEN}"}]
        assert [client.post("/extract", json={"documents": []}, headers=h).status_code for h in headers] == [
            401,
            401,
            200,
        ]
        assert (client.get("/metrics").status_code, client.get("/health").status_code) == (401, 200)


def test_the_queue_is_bounded_and_one_request_cannot_fail_another():
    class Held:
        def extract(self, documents):
            started.set()
            release.wait()
            documents = list(documents)
            if any(document.id == "bad" for document in documents):
                raise DureError("bad")
            return documents

    started, release, (a, b, c) = threading.Event(), threading.Event(), easy(3, 1)
    batcher, c.id = Batcher(Served("m", Held()), 2, lambda size: None), "bad"
    running = batcher.submit([a])
    started.wait()
    good, bad = batcher.submit([b]), batcher.submit([c])
    with pytest.raises(Full):
        batcher.submit([a])
    release.set()
    assert (running.result(), good.result()) == (("m", [a]), ("m", [b])) and isinstance(bad.exception(), DureError)
