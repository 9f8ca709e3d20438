"""Prefect tasks: thin calls of steps, from paths to paths. The steps do their own caching."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from dure_core.documents.corpus import scan
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_core.files import read_json, write_json
from dure_core.selftrain import corpora, fitting
from dure_core.selftrain.runner import Runner, Step
from dure_core.selftrain.tokenising import NOTICES
from dure_core.settings import DataSettings, RankSettings
from dure_core.steps import step
from dure_core.store import Store
from dure_core.training.job import Job
from dure_flows.adapters import console, storage
from dure_flows.flows.workers import Finished, on_device, workers

uncached = task(cache_policy=NO_CACHE, persist_result=False)


@step(version=3)
def validate(out: Path, sources: corpora.Sources) -> None:
    from dure_flows.adapters.expectations.validator import Validator  # workers never need its seconds of imports

    schema = Schema.load(sources.schema) if sources.schema else Schema.infer(sources.read(sources.labelled))
    validator, findings = Validator(schema), Findings()
    for files in (sources.labelled, sources.dev, sources.test, sources.distant):
        validator.check(scan(files, findings, format=sources.format), findings)
    unlabelled = scan(sources.unlabelled, findings, format=sources.format)  # as `prepare` reads them
    validator.check((replace(document, relations=None) for document in unlabelled), findings)
    findings.raise_faults()
    write_json(out / NOTICES, findings.notices)


@cache
def _task(step: Callable[..., Any], device: bool) -> Task[..., Any]:
    return uncached(on_device(step) if device else step)


@uncached
def train(store: Store, job: Job, dev: Path, title: str) -> Path:
    with console.progress(title) as progress:
        return fitting.train(store, job, dev, place=workers().placement(), progress=progress)


class Tasks(Runner):
    """Each step is a task, and those for a device fan out over the workers."""

    def __init__(self, width: int) -> None:
        super().__init__(storage.step_store())
        self._workers, self._width = workers(), width

    def here[T](self, step: Callable[..., T], *inputs: object) -> T:
        return cast(T, _task(step, False)(self.store, *inputs))

    def one(self, step: Step, *inputs: object) -> Path:
        return self._workers.one(_task(step, True), self.store, *inputs)

    def each(
        self, title: str, step: Step, shards: Iterable[tuple[Any, ...]], finished: Finished | None = None
    ) -> tuple[Path, ...]:
        return self._workers.each(title, _task(step, True), self.store, shards, finished)

    def _train(self, title: str, trainings: Sequence[tuple[Job, Path]]) -> tuple[Path, ...]:
        if self.side_by_side([job.ranks for job, _ in trainings]):
            return super()._train(title, trainings)
        count = len(trainings)
        titles = [f"{title}, {n + 1} of {count}" if count > 1 else title for n in range(count)]
        return tuple(train(self.store, *inputs, own) for inputs, own in zip(trainings, titles, strict=True))

    def side_by_side(self, trainings: Sequence[RankSettings]) -> bool:
        """Whether they are to take a worker each. One under ZeRO places its own ranks."""
        several = len(trainings) > 1 and self._workers.are_several(self._width)
        return several and not any(ranks.uses_zero for ranks in trainings)

    def prepare(self, sources: corpora.Sources, settings: DataSettings) -> tuple[Path, list[str]]:
        """The validated and split corpora, and the validation's notices."""
        notices = read_json(self.here(validate, sources) / NOTICES)
        return self.here(corpora.prepare, sources, settings), notices
