import logging
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import sync_playwright
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

from dure_core import write_documents
from dure_core.documents.schema import RelationType, Schema
from dure_core.model.pretrained import pretrained_vocabularies
from dure_core.selftrain import corpora, fitting, tokenising
from dure_core.selftrain.sharding import detached
from dure_core.settings import Settings
from dure_core.store import Store
from dure_flows.adapters import storage
from dure_flows.cli.main import main
from tests.commands import program
from tests.samples import easy
from tests.services import s3_client, services

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no process is left alone with one at the end."""
    longest = ["test_self_training.py", "test_loop.py", "test_schedule.py"]
    items.sort(key=lambda item: longest.index(item.path.name) if item.path.name in longest else len(longest))


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """One folder for all of pytest's processes, so that only one of them trains the tiny model."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def backbone(common):
    """A tiny random T5 with Flan-T5's real tokenizer."""
    with FileLock(common / "backbone.lock"):
        if not (folder := common / "backbone").exists():
            AutoTokenizer.from_pretrained("google/flan-t5-small").save_pretrained(folder)
            torch.manual_seed(0)
            sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
            T5ForConditionalGeneration(T5Config(**sizes, feed_forward_proj="gated-gelu")).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def vocabulary(backbone):
    return pretrained_vocabularies(backbone)[0]


@pytest.fixture(scope="session")
def schema():
    return Schema([RelationType("born in", "born in"), RelationType("works in", "works in")], ["LOC", "PER"])


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for seed, (name, count) in enumerate({"labelled": 40, "dev": 12, "test": 12, "unlabelled": 24}.items(), 1):
        documents = list(easy(count, seed, labelled=name != "unlabelled"))
        for document in documents[-4:] if name == "unlabelled" else ():
            document.entities = None
        write_documents(documents, folder / f"{name}.jsonl")
    return folder


@pytest.fixture(scope="session")
def quick(backbone):
    """Settings under which the tiny model learns both to classify and to write."""
    return {
        "backbone": str(backbone),
        "window": 64,
        "epochs": 30,
        "learning_rate": 0.01,
        "precision": "fp32",  # twice as fast at this size
        "dropout": 0,
        "joining": 0,
        "finder_weight": 3,
        "freeze_embeddings": False,
        "writer": "latest",
        "samples": 8,
        "generator_weight": 5,
        "round_learning_rate": 0.001,
        "max_tokens": 16,
        "temperature": 0.01,
        "triples": 12,
        "shard_size": 8,
    }


@pytest.fixture(scope="session")
def trained(tmp_path_factory, common, data, quick):
    """The base training of the tiny model, with the steps that led to it."""
    settings, own = Settings.of("cpu", quick), tmp_path_factory.mktemp("steps")
    with FileLock(common / "steps.lock"):
        _train(Store(common / "steps"), settings, data)
        shutil.copytree(common / "steps", own, dirs_exist_ok=True)
    return _train(Store(own), settings, data)


def _train(store, settings, data):
    sources = corpora.Sources(*([data / f"{name}.jsonl"] for name in ("labelled", "dev", "unlabelled", "test")), None)
    split = corpora.prepare(store, sources, settings.data)
    schema, train, dev = (detached(store, split / name) for name in (corpora.SCHEMA, corpora.TRAIN, corpora.DEV))
    lexicon = tokenising.lexicon(store, settings.model, schema)
    job = fitting.base_job(store, lexicon, tokenising.labelled_windows(store, lexicon, train, settings.model), settings)
    model = fitting.train(store, job, dev)
    return SimpleNamespace(store=store, settings=settings, split=split, job=job, dev=dev, model=model)


@pytest.fixture
def dure(capsys, monkeypatch, tmp_path):
    """Run a command that starts no flow, in this process."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = 0
        try:
            main(list(map(str, arguments)))
        except SystemExit as exit:
            code = exit.code
        return SimpleNamespace(code=code, **capsys.readouterr()._asdict())

    return run


@pytest.fixture
def two_threads():
    """So that batches run in lanes, however the suite was started."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("DURE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def s3_server():
    with services() as stack:
        stack.start("s3")
        stack.wait_for("s3")
        s3_client(stack).create_bucket(Bucket="dure")
        yield stack


@pytest.fixture
def s3(s3_server, monkeypatch, tmp_path, home):
    """An empty prefix on a real S3 server."""
    for name, value in s3_server.environment.items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return storage.place(f"s3://dure/{tmp_path.name}")


@pytest.fixture
def browser():
    """One for each test: while Playwright lives, its event loop makes Prefect and others think they are async."""
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)


@pytest.fixture(autouse=True)
def notices_reach_caplog():
    """A command that ran in this process has taken them for itself."""
    log = logging.getLogger("dure_core")
    log.handlers, log.propagate = [], True
