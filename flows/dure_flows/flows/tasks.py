"""Prefect tasks: thin calls of steps, from paths to paths. The steps do their own caching."""

from dataclasses import replace
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from dure_core.documents.corpus import scan
from dure_core.documents.schema import Schema
from dure_core.errors import Findings
from dure_core.files import write_json
from dure_core.selftrain import corpora, extraction, fitting, pseudo_labels, pseudo_text, requests, result, tokenising
from dure_core.steps import step
from dure_core.store import Store
from dure_core.training.job import Job
from dure_flows.adapters import console
from dure_flows.flows.workers import on_device, workers

uncached = task(cache_policy=NO_CACHE, persist_result=False)


@step(version=3)
def validated(out: Path, sources: corpora.Sources) -> None:
    from dure_flows.adapters.expectations.validator import Validator  # workers never need its seconds of imports

    schema = Schema.load(sources.schema) if sources.schema else Schema.infer(sources.read(sources.labelled))
    validator, findings = Validator(schema), Findings()
    for files in (sources.labelled, sources.dev, sources.test):
        validator.check(scan(files, findings, format=sources.format), findings)
    unlabelled = scan(sources.unlabelled, findings, format=sources.format)  # as `prepare` reads them
    validator.check((replace(document, relations=None) for document in unlabelled), findings)
    findings.raise_faults()
    write_json(out / tokenising.NOTICES, findings.notices)


validate = uncached(validated).with_options(name="validate")
prepare = uncached(corpora.prepare)
lexicon = uncached(tokenising.lexicon)
tokenise = uncached(tokenising.labelled_windows).with_options(name="tokenise")
draw_triples = uncached(requests.draw)
review_texts = uncached(result.review_texts)
package = uncached(result.package)
base_job = uncached(fitting.base_job)


@uncached
def train(store: Store, job: Job, dev: Path, title: str) -> Path:
    with console.progress(title) as progress:
        return fitting.train(store, job, dev, place=workers().placement(), progress=progress)


evaluate = uncached(on_device(fitting.evaluate))
extract = uncached(on_device(extraction.extract))
generate = uncached(on_device(pseudo_text.pseudo_text)).with_options(name="generate")
pseudo_label = uncached(on_device(pseudo_labels.label_shard)).with_options(name="pseudo_label")
