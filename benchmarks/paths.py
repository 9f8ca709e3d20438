"""DuRE's library and the steps that its flows call. Each takes a model, a corpus, and the labelled corpus."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import torch

from benchmarks.setup import timed
from dure_core import Extractor, read_documents, write_documents
from dure_core.documents.writing import join_shards
from dure_core.errors import Findings
from dure_core.files import write_json
from dure_core.hardware import choose_device
from dure_core.model.prompts import Tokens
from dure_core.model.sampler import sample
from dure_core.model.saved import Model, load_architecture, load_network, save_network
from dure_core.model.scoring import score
from dure_core.model.vocabulary import END
from dure_core.selftrain import corpora, extraction, fitting, pseudo_labels, pseudo_text, requests, sharding, tokenising
from dure_core.settings import SamplingSettings, Settings
from dure_core.sharing import become_worker, workers_per_device
from dure_core.steps import seconds
from dure_core.store import Store
from dure_core.training import loop
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.job import Job

SAMPLING = SamplingSettings(samples=8, max_tokens=32)


def _result(count: int, took: float, **more: object) -> dict:
    gpu = f"{torch.cuda.max_memory_reserved() / 1e9:.1f}" if torch.cuda.is_initialized() else ""
    return {"count": count, "seconds": took, "gpu": gpu, **more}


def _store() -> Store:
    (root := Path(os.environ["DURE_HOME"], "steps")).mkdir(exist_ok=True)
    return Store(root)


def model(folder: str, corpus: str, labelled: str) -> dict:
    """From tokens to scored triples, warm."""
    loaded, documents = Model.load(Path(folder)), list(read_documents(corpus))
    windows, floor = loaded.windows(documents), loaded.calibration.threshold
    score(loaded, windows[:8], floor)
    return _result(len(documents), timed(lambda: score(loaded, windows, floor)))


def library(folder: str, corpus: str, labelled: str) -> dict:
    """From file to file, with the model loaded."""
    extractor, out = Extractor.load(folder), _store().root.with_name("out.jsonl")
    took = timed(lambda: write_documents(extractor.stream(read_documents(corpus)), out))
    return _result(sum(1 for _ in out.open()), took)


def one(folder: str, corpus: str, labelled: str) -> dict:
    """The median document, alone and warm."""
    extractor, documents = Extractor.load(folder), list(islice(read_documents(corpus), 100))
    extractor.extract(documents[:1])
    return _result(1, np.median([timed(lambda d=d: extractor.extract([d])) for d in documents]))


@contextmanager
def _workers(folder: str) -> Iterator[tuple[ProcessPoolExecutor, int]]:
    """As many as a flow starts for one device."""
    count = workers_per_device(load_architecture(Path(folder)).width)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), become_worker, (count,)) as pool:
        yield pool, count


def steps(folder: str, corpus: str, labelled: str) -> dict:
    """From file to file as a large `dure extract` goes, with the workers' start and without Prefect."""
    store, began = _store(), time.perf_counter()
    with _workers(folder) as (pool, workers):
        stored, start = sharding.imported(store, Path(folder)), time.thread_time()
        shards = sharding.line_shards([Path(corpus)], Findings(), store, store.root.parent)
        futures = [pool.submit(extraction.extract, store, stored, shard) for shard in shards]
        reading, folders = time.thread_time() - start, [future.result() for future in futures]
        joining = timed(lambda: join_shards(extraction.extracted_files(folders), store.root.with_name("out.jsonl")))
        took = time.perf_counter() - began
    parts = {"reading": reading, "shards": sum(map(seconds, folders)), "joining": joining}
    return _result(extraction.totals(folders)["documents"], took, parts=parts, workers=workers)


def _job(folder: str, documents: Path, settings: Settings) -> Job:
    store = _store()
    stored = sharding.imported(store, Path(folder))
    windows = tokenising.tokenise(store, stored, documents, load_architecture(stored).window)
    return Job(stored, windows, stored, (), 0.0, None, settings.training, settings.ranks)


def _preset() -> str:
    return "base" if torch.cuda.is_available() else "cpu"


def training(folder: str, corpus: str, labelled: str) -> dict:
    """One pass of the classifier alone. Its first steps and any compilation count."""
    settings = Settings.of(_preset(), {"epochs": 1, "generator": False, "checkpoint_seconds": 1e9})
    job, store, times = _job(folder, Path(corpus), settings), _store(), []
    with store.scratch("start") as start, store.scratch("out") as out:
        network = load_network(job.start, generator=False)
        save_network(start, replace(network.architecture, type_count=0), network.state_dict())
        del network
        job, device = replace(job, start=start), choose_device(None)
        loop.run(job, out, Checkpoints(store, "checkpoint"), device, lambda *_: times.append(time.perf_counter()))
    return _result(sum(1 for _ in read_documents(corpus)), times[-1] - times[0])


def prompts_for(loaded: Model, corpus: str, labelled: str) -> list[Tokens]:
    """As many as the corpus has documents."""
    count, tokens = sum(1 for _ in read_documents(corpus)), loaded.prompts.vocabulary.tokens
    drawn = requests.draw_requests(read_documents(labelled), {}, count, 0, seed=0)
    return [loaded.prompts.prompt([(tokens(r.head), loaded.schema.index[r.relation], tokens(r.tail))]) for r in drawn]


def temperatures(count: int) -> list[float]:
    return np.linspace(0.7, 1.2, count).tolist()


def sampling(folder: str, corpus: str, labelled: str) -> dict:
    """Eight samples for each of as many prompts as documents. None may end early, so any weights cost the same."""
    loaded, texts = Model.load(Path(folder), generator=True), []
    prompts, shape = prompts_for(loaded, corpus, labelled), loaded.network.architecture.shape
    loaded.prompts.vocabulary.unwritable.append(END)
    sample(loaded, prompts[:1], [1.0], replace(SAMPLING, max_tokens=4), 0)
    took = timed(lambda: texts.extend(sample(loaded, prompts, temperatures(len(prompts)), SAMPLING, 0)))
    layers = shape.decoder_layers * (6 * shape.heads * shape.head_width + 3 * shape.hidden)
    count = sum(len(text) for own in texts for text in own)
    return _result(count, took, unit="tokens", operations=2 * shape.width * (layers + shape.vocabulary))


def round(folder: str, corpus: str, labelled: str) -> dict:
    """Pseudo labels for the corpus, triples in the paper's proportion, one pass of training, and calibration."""
    settings = Settings.of(_preset(), {"writer": "latest", "samples": 8, "max_tokens": 128, "round_epochs": 1})
    store, marks = _store(), [time.perf_counter()]
    write_documents(islice(read_documents(labelled), 16), dev := store.root.with_name("dev.jsonl"))
    write_json(scores := store.root.with_name("scores.json"), {"per_relation": {}})
    split = corpora.prepare(store, corpora.Sources([Path(labelled)], [dev], [Path(corpus)], [], None), settings.data)
    base, softness = _job(folder, split / corpora.TRAIN, settings), settings.rounds.label_softness
    count = sum(1 for shard in corpora.unlabelled_shards(split) for _ in shard.open())
    with _workers(folder) as (pool, _):

        def each(step: Callable[..., Path], shards: Iterable[tuple]) -> list[Path]:
            futures = [pool.submit(step, store, *inputs, device=None) for inputs in shards]
            return [future.result() for future in futures]

        marks.append(time.perf_counter())
        shards, schema = corpora.unlabelled_shards(split), base.lexicon / corpora.SCHEMA
        soft = each(pseudo_labels.ask_teacher, ((base.start, base.lexicon, s, schema, softness) for s in shards))
        shape = load_architecture(base.start)
        how = pseudo_labels.Teaching(base.lexicon, [[1.0] * shape.relation_count], None, 0)
        pseudo = each(
            pseudo_labels.teach_shard, ((s, shape.window, [own], how) for s, own in zip(shards, soft, strict=True))
        )
        marks.append(time.perf_counter())
        drawn = requests.draw(store, split / corpora.TRAIN, scores, -(-count * 3053 // 108_000), 0.7, 0)
        pseudo += each(
            pseudo_text.pseudo_text,
            ((base.start, base.start, s, settings.sampling, softness, 0) for s in requests.request_shards(drawn)),
        )
        marks.append(time.perf_counter())
        fitting.train(store, fitting.round_job(base, 1, base.start, pseudo, settings), dev)
        marks.append(time.perf_counter())
    names = "splitting", "pseudo labels", "generation", "training"
    parts = {name: after - before for name, (before, after) in zip(names, pairwise(marks), strict=True)}
    return _result(count, marks[-1] - marks[0], parts=parts)
