"""Prefect tasks: thin calls of steps, from paths to paths. The steps do their own caching."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from dure_core.documents.corpus import scan
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_core.files import write_json
from dure_core.selftrain import corpora, fitting, pseudo_labels, pseudo_text, requests, result, tokenising
from dure_core.settings import Settings
from dure_core.steps import step
from dure_core.training.job import Job
from dure_flows.adapters import console
from dure_flows.flows.workers import own_device

uncached = task(cache_policy=NO_CACHE, persist_result=False)


@step(version=1)
def validated(out: Path, sources: corpora.Sources) -> None:
    from dure_flows.adapters.expectations import Validator  # workers never need its seconds of imports

    schema = Schema.load(sources.schema) if sources.schema else Schema.infer(scan(sources.labelled, Findings()))
    validator, findings = Validator(schema), Findings()
    for files in (sources.labelled, sources.dev, sources.test):
        validator.check(files, findings)
    validator.check(sources.unlabelled, findings, relations=False)
    findings.raise_faults()
    write_json(out / tokenising.NOTICES, findings.notices)


validate = uncached(validated).with_options(name="validate")
prepare = uncached(corpora.prepare)
lexicon = uncached(tokenising.lexicon)
tokenise = uncached(tokenising.tokenise)
draw_triples = uncached(requests.draw)
evaluate = uncached(fitting.evaluate)
review_texts = uncached(result.review_texts)
package = uncached(result.package)


@uncached
def train(store: Path, job: Job, dev: Path, title: str) -> Path:
    with console.progress(title) as progress:
        return fitting.train(store, job, dev, progress=progress)


@uncached
def pseudo_label(store: Path, model: Path, lexicon: Path, documents: Path, settings: Settings) -> Path:
    shard = tokenising.tokenise(store, lexicon, documents, settings.model.window)
    return pseudo_labels.pseudo_label(store, model, shard, settings.rounds.label_softness, device=own_device())


@uncached
def generate(store: Path, model: Path, triples: Path, settings: Settings, seed: int) -> Path:
    softness = settings.rounds.label_softness
    return pseudo_text.pseudo_text(store, model, triples, settings.sampling, softness, seed, device=own_device())
