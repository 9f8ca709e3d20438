"""Training a round's model, fitting its threshold on dev, and scoring it."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dure_core.documents.corpus import document_blocks, read_documents
from dure_core.documents.document import Document
from dure_core.errors import DureError
from dure_core.evaluation import metrics
from dure_core.evaluation.calibration import Calibration
from dure_core.extractor import Extractor
from dure_core.files import write_json
from dure_core.model import saved, vocabulary
from dure_core.model.scoring import score
from dure_core.progress import Progress, unwatched
from dure_core.settings import Settings
from dure_core.steps import resume_folder, step
from dure_core.training.job import Job
from dure_core.training.launch import launch
from dure_core.training.shards import Shards

METRICS = "metrics.json"
# A threshold that passes more than this many times the gold triples cannot reach an F1 of 0.1.
_CANDIDATES_A_TRIPLE = 20


def base_job(lexicon: Path, labelled: Path, settings: Settings) -> Job:
    return Job(lexicon, labelled, None, (), 0.0, None, settings.model, settings.training, settings.ranks)


def round_job(base: Job, number: int, start: Path, pseudo: Sequence[Path], settings: Settings) -> Job:
    rounds, training = settings.rounds, base.training
    training = replace(
        training,
        seed=round_seed(training.seed, number),
        epochs=rounds.round_epochs,
        learning_rate=training.learning_rate if rounds.round_learning_rate is None else rounds.round_learning_rate,
        masking=rounds.round_masking,
    )
    share, steps = rounds.labelled_share, rounds.round_steps
    return replace(base, start=start, pseudo=tuple(pseudo), labelled_share=share, steps=steps, training=training)


def round_seed(seed: int, number: int) -> int:
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0])


@step(version=1)
def train(out: Path, job: Job, dev: Path, *, device: str | None = None, progress: Progress = unwatched) -> None:
    """A saved model, calibrated on dev."""
    if not Shards([job.labelled]):
        raise DureError("No labelled document has two entities within one window. Raise the setting window.")
    launch(job, out, resume_folder(out), device, progress)
    for name in (vocabulary.FILE, saved.SCHEMA):
        shutil.copyfile(job.lexicon / name, out / name)
    saved.save_calibration(out, _calibrate(saved.Model.load(out, device), dev))


def _calibrate(model: saved.Model, dev: Path) -> Calibration:
    margins, correct, gold_count = [], [], 0
    kinds = [relation.id for relation in model.schema.relations]
    for block in document_blocks(read_documents(dev), 256):
        windows = model.windows(block)
        gold = [metrics.triples_of(document, gold=True) for document in block]
        most = _CANDIDATES_A_TRIPLE * max(len(block), sum(map(len, gold)))
        found = score(model, windows, -np.inf, most).by_document(windows)
        columns = (column.tolist() for column in (found.groups, found.heads, found.tails, found.relations))
        correct.append(np.fromiter(((h, t, kinds[r]) in gold[d] for d, h, t, r in zip(*columns, strict=True)), bool))
        margins.append(found.margins)
        gold_count += sum(map(len, gold))
    return Calibration.fit(np.concatenate(margins), np.concatenate(correct), gold_count)


@step(version=1)
def evaluate(
    out: Path,
    model: Path,
    gold: Path,
    training: Path,
    frequent: list[str] | None,
    *,
    device: str | None = None,
) -> None:
    """The scores of what `Extractor` predicts from the saved model."""

    def scored() -> Iterator[tuple[Document, set[metrics.Triple]]]:
        predicted = Extractor.load(model, device).stream(read_documents(gold))
        for document, prediction in zip(read_documents(gold), predicted, strict=True):
            yield document, metrics.triples_of(prediction, gold=False)

    facts = metrics.TrainingFacts.of(read_documents(training))
    write_json(out / METRICS, metrics.evaluate(scored(), facts, frequent))
