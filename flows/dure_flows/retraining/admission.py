"""The verdict on a batch, and its report."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.model.pretrained import longest_window, pretrained_vocabularies
from dure_flows.adapters import console, storage
from dure_flows.adapters.devices import has_gpus
from dure_flows.adapters.expectations.drift import measure_drift
from dure_flows.adapters.expectations.validator import Validator
from dure_flows.retraining.config import Config
from dure_flows.retraining.corpus import LABELLED, REPORT, UNLABELLED, Corpus
from dure_flows.retraining.gate import QUARANTINED, SAMPLE, Gate
from dure_flows.retraining.inbox import Arrival


def admit(
    config: Config, corpus: Corpus, arrivals: Sequence[Arrival], key: str, scratch: Path, still_held: Callable[[], None]
) -> str | None:
    """Add the files to the corpus as one batch, or say why not."""
    model, out = config.training(has_gpus).model, scratch / "batch"
    out.mkdir()
    labelled = [row for row in corpus.current(len(corpus)).values() if row.kind == LABELLED]
    rows = random.Random(0).sample(labelled, min(SAMPLE, len(labelled)))
    reference = list(read_documents(corpus.export(rows, scratch / "reference.jsonl"))) if rows else []
    validator = Validator(Schema.load(storage.local(config.schema_file)) if config.schema_file else None)
    vocabulary = pretrained_vocabularies(model.backbone, model.generator_backbone)[0]
    gate = Gate(corpus, validator, vocabulary, longest_window(model), out)
    gate.sort(arrivals)
    # A first batch is its own training corpus.
    samples = gate.samples if reference else {UNLABELLED: gate.samples[UNLABELLED]}
    drift = measure_drift(validator, vocabulary, reference or gate.samples[LABELLED], samples)
    drifted = [f"{d.subject} of {d.group} documents" for d in drift if d.drifted]
    bad, total, reasons = gate.counts[QUARANTINED], gate.counts.total(), []
    if bad > config.max_bad_share * total:
        reasons.append(f"{bad} of its {total} records are bad, and max_bad_share is {config.max_bad_share:g}")
    if drifted and config.drift == "refuse":
        reasons.append(f"it has drifted in {', '.join(drifted)}")
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__ or "", "."), autoescape=True, trim_blocks=True)
    page = pages.get_template(REPORT).render(
        name=config.name, batch=len(corpus) + 1, reasons=reasons, gate=gate, drift=drift, arrivals=arrivals
    )
    (out / REPORT).write_text(page, encoding="utf-8", errors="backslashreplace")
    still_held()
    if reasons:
        return _refuse(config.name, corpus.place / "refused" / key, out, reasons, gate)
    corpus.add(out)
    counts = ", ".join(f"{count} {kind}" for kind, count in gate.counts.items()) or "no records"
    console.say(f"Batch {len(corpus)}: {counts}. Its report is {corpus.batch(len(corpus)) / REPORT}")
    for notice in [*gate.findings.notices, *(f"drift in the {subject}" for subject in drifted)]:
        console.notice(notice)
    return None


def _refuse(name: str, kept: storage.Place, out: Path, reasons: list[str], gate: Gate) -> str:
    from dure_flows.adapters.tracking.runs import log_refusal

    for accepted in out.glob("*.gz"):
        accepted.unlink()
    kept.upload_all(out)
    log_refusal(name, out / REPORT)
    first = "".join(f"\n  {place}: {causes[0]}" for place, causes in gate.quarantined[:3])
    return (
        f"The new files were refused: {'; '.join(reasons)}.{first}\n"
        f"Mend or remove them, and the next run takes the rest. The report is {kept / REPORT}"
    )
