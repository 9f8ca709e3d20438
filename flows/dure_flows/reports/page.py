"""Writing the report."""

from collections.abc import Mapping
from pathlib import Path

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.evaluation.metrics import TrainingFacts, has_long_tail
from dure_core.files import create_text, read_json, whole
from dure_core.pages.templates import asset, page, rendered
from dure_core.selftrain.corpora import SCHEMA, TRAIN
from dure_core.selftrain.holdout import DEV
from dure_core.selftrain.layout import REPORT, REPORT_PAGE, ROUNDS, texts_name
from dure_flows.reports import examples, verdict
from dure_flows.reports.outcome import Outcome


def write_page(out: Path, name: str, corpora: Path, inspections: Mapping[int, Path]) -> Path:
    """Into a training's result folder. `inspections` are those of the compared rounds."""
    from dure_flows.reports import charts  # workers never need Matplotlib's second of imports

    report, trained = read_json(out / REPORT), TrainingFacts.of(read_documents(corpora / TRAIN)).counts
    outcome = Outcome(report, Schema.load(corpora / SCHEMA), trained)
    inspected = {number: read_json(file) for number, file in inspections.items()}
    texts = out / ROUNDS / texts_name(outcome.compared[-1]["round"])
    body = rendered(
        __package__,
        "report.html",
        name=name,
        outcome=outcome,
        sentences=verdict.sentences(outcome),
        charts=charts,
        has_long_tail=has_long_tail,
        inspections=list(inspected.values()),
        meanings=examples.OUTCOMES,
        examples=examples.dev_examples(outcome, inspected[report["chosen"]]["examples"], corpora / DEV),
        generated=list(examples.generated_pairs(outcome, texts)) if texts.exists() else [],
    )
    with whole(out / REPORT_PAGE) as scratch, create_text(scratch) as stream:
        stream.write(page(f"{name}: what the model learnt", body, asset(__package__, "report.js")))
    return out / REPORT_PAGE
