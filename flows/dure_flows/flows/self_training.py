"""Dual self-training: Algorithm 1 of Feng and Lakshmanan, from corpora to a registered model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from prefect import flow

from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.files import read_json
from dure_core.model.pretrained import pretrained_width, suited
from dure_core.selftrain import corpora, fitting, holdout, result
from dure_core.selftrain.requests import request_shards
from dure_core.selftrain.result import Round
from dure_core.selftrain.tokenising import NOTICES
from dure_core.settings import Settings
from dure_core.steps import digest
from dure_core.training.job import Job
from dure_flows.adapters import console, storage
from dure_flows.flows import tasks
from dure_flows.flows.workers import workers


@dataclass(frozen=True)
class Order:
    """What a user asks for."""

    sources: corpora.Sources
    settings: Settings
    frequent: list[str] | None
    name: str
    out: Path
    start: Path | None = None
    """The model to go on from."""
    lineage: Mapping[str, str] = field(default_factory=lambda: {"parent": "none"})
    """Tags of the registered version."""
    checks: Path | None = None
    """A folder of reports on the incoming documents, to keep with the run."""


def run(order: Order) -> dict[str, Any]:
    order = replace(order, settings=suited(order.settings))
    return workers().run(dual_self_training, pretrained_width(order.settings.model), order)


@flow(validate_parameters=False, persist_result=False)
def dual_self_training(order: Order) -> dict[str, Any]:
    from dure_flows.adapters.tracking.runs import tracked  # workers never need MLflow's seconds of imports

    training = _Training(order)  # validates, splits and tokenises
    with tracked(order.name, training.key(), training.parameters(), training.schema) as tracker:
        if order.checks:
            tracker.attach(order.checks, "checks")
        rounds = [training.evaluate(0, training.train(training.base, "Base training"))]
        tracker.log_round(rounds[0])
        for number in range(1, order.settings.rounds.rounds + 1):
            teacher = rounds[-1]
            labels = training.pseudo_label(number, teacher)
            texts = training.generate(number, teacher)
            job = fitting.round_job(training.base, number, teacher.model, labels + texts, order.settings)
            student = training.train(job, f"Round {number}: training")
            rounds.append(training.evaluate(number, student, labels, texts))
            tracker.log_round(rounds[-1])
        report = training.package(rounds)
        return report | {"version": tracker.register(order.out, report, order.lineage).number}


class _Training:
    """The lines of the algorithm, each as tasks on one order's data."""

    def __init__(self, order: Order) -> None:
        self._order, self._settings, self._store = order, order.settings, storage.step_store()
        self._workers = workers()
        store, model = self._store, order.settings.model
        with console.progress("Validating and reading"):
            validated = tasks.validate(store, order.sources)
            self._corpora = tasks.prepare(store, order.sources, order.settings.data)
            self._train, self._dev = self._corpora / corpora.TRAIN, self._corpora / holdout.DEV
            raw = any(map(corpora.is_raw, corpora.unlabelled_shards(self._corpora)))
            if raw and order.settings.rounds.rounds and not model.finder:
                raise DureError("Some unlabelled documents have no entities, so they need finder=true.")
            lexicon = tasks.lexicon(store, model, self._corpora / corpora.SCHEMA)
            labelled = tasks.tokenise(store, lexicon, self._train, model)
            for name in (holdout.DEV, holdout.TEST):  # a text that cannot be read is refused now, not after training
                if (self._corpora / name).stat().st_size:
                    tasks.tokenise(store, lexicon, self._corpora / name, model)
            self.base = tasks.base_job(store, lexicon, labelled, order.settings, order.start)
        self.schema = Schema.load(self._corpora / corpora.SCHEMA)
        self._data = read_json(self._corpora / corpora.SUMMARY)
        self._data["notices"] += read_json(validated / NOTICES) + read_json(labelled / NOTICES)
        if unknown := sorted(set(order.frequent or ()) - self.schema.index.keys()):
            self._data["notices"].append(f"--frequent names ids that the schema lacks: {', '.join(unknown)}")
        console.say("Documents: " + ", ".join(f"{n} {split}" for split, n in self._data["documents"].items()))
        for notice in self._data["notices"]:
            console.notice(notice)

    def key(self) -> str:
        """The same for the same work, wherever its result is written."""
        work = self.base.labelled, self.base.start, self._settings, self._order.frequent
        return digest(work, self._store)

    def parameters(self) -> dict[str, object]:
        data = {f"{group}.{k}": v for group in ("fingerprints", "documents") for k, v in self._data[group].items()}
        return self._settings.flat() | data | {"parent": self._order.lineage["parent"]}

    def train(self, job: Job, title: str) -> Path:
        return tasks.train(self._store, job, self._dev, title)

    def pseudo_label(self, number: int, teacher: Round) -> tuple[Path, ...]:
        shards = corpora.unlabelled_shards(self._corpora)
        inputs = ((teacher.model, shard, self.base.lexicon, self._settings.rounds.label_softness) for shard in shards)
        return self._workers.each(f"Round {number}: pseudo labels", tasks.pseudo_label, self._store, inputs)

    def generate(self, number: int, teacher: Round) -> tuple[Path, ...]:
        store, settings = self._store, self._settings
        if not settings.training.generator:
            return ()
        seed, count = fitting.round_seed(settings.training.seed, number), settings.rounds.triples
        drawn = tasks.draw_triples(store, self._train, teacher.dev, count, settings.sampling.temperature, seed)
        inputs = (
            (teacher.model, triples, settings.sampling, settings.rounds.label_softness, seed + n)
            for n, triples in enumerate(request_shards(drawn))
        )
        return self._workers.each(f"Round {number}: generation", tasks.generate, store, inputs)

    def evaluate(self, number: int, model: Path, labels: tuple[Path, ...] = (), texts: tuple[Path, ...] = ()) -> Round:
        review = tasks.review_texts(self._store, texts, self._settings.rounds.fluency_model) if texts else None
        done = Round(number, model, self._score(model, self._dev), labels, texts, review)
        scores = read_json(done.dev)
        raw = f", from raw text {100 * scores['raw']['f1']:.2f}" if "raw" in scores else ""
        console.say(f"Round {number}: dev F1 {100 * scores['f1']:.2f}{raw}")
        return done

    def package(self, rounds: list[Round]) -> dict[str, Any]:
        """Write the best round on dev as the result. Only that one sees the test set."""
        chosen = result.best(rounds)
        test = self._score(chosen.model, self._corpora / holdout.TEST) if self._data["documents"]["test"] else None
        return tasks.package(self._order.out, rounds, chosen, test, self._corpora, self._data, self._settings)

    def _score(self, model: Path, gold: Path) -> Path:
        inputs = model, gold, self._train, self._order.frequent
        return self._workers.one(tasks.evaluate, self._store, *inputs) / fitting.METRICS
