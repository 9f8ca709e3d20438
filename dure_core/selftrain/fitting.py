"""Training a round's model, fitting its threshold on dev, and scoring it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dure_core.documents.corpus import read_documents
from dure_core.errors import DureError
from dure_core.evaluation import metrics
from dure_core.extractor import Extractor
from dure_core.files import write_json
from dure_core.model.saved import load_architecture
from dure_core.progress import Progress, unwatched
from dure_core.selftrain.inheritance import initial
from dure_core.selftrain.tokenising import fitted_window
from dure_core.settings import Settings
from dure_core.steps import digest, step
from dure_core.store import Store, copy_files
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.job import Job
from dure_core.training.launch import Placement, launch, on_this_machine
from dure_core.training.shards import Shards

METRICS = "metrics.json"


def base_job(store: Store, lexicon: Path, labelled: Path, settings: Settings, parent: Path | None = None) -> Job:
    training, model = settings.training, replace(settings.model, window=fitted_window(labelled, settings.model))
    start = initial(store, lexicon, model, bool(training.generator), training.seed, parent)
    if parent:
        training = replace(training, epochs_at_400=training.epochs_at_400 * training.warm_share)
    return Job(lexicon, labelled, start, (), 0.0, None, training, settings.ranks)


def round_job(base: Job, number: int, start: Path, pseudo: Sequence[Path], settings: Settings) -> Job:
    rounds, training = settings.rounds, base.training
    training = replace(
        training,
        seed=round_seed(training.seed, number),
        epochs=rounds.round_epochs,
        learning_rate=training.learning_rate if rounds.round_learning_rate is None else rounds.round_learning_rate,
        masking=rounds.round_masking,
        finder_share=rounds.round_finder_share,
    )
    share, steps = rounds.labelled_share, rounds.round_steps
    return replace(base, start=start, pseudo=tuple(pseudo), labelled_share=share, steps=steps, training=training)


def round_seed(seed: int, number: int) -> int:
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0])


def train(
    store: Store, job: Job, dev: Path, *, place: Placement = on_this_machine, progress: Progress = unwatched
) -> Path:
    """A saved model, calibrated on dev."""
    checkpoints = Checkpoints(store, f"checkpoint-{digest([job, dev], store)}.")
    model = trained(store, job, dev, run=lambda: launch(job, dev, checkpoints, place, progress))
    checkpoints.clear()
    return model


@step(version=3)
def trained(out: Path, job: Job, dev: Path, *, run: Callable[[], Path]) -> None:
    if not any(window.pair_count for window in Shards([job.labelled])):
        raise DureError("No labelled document has two entities within one window. Raise the setting window.")
    copy_files(run(), out)


@step(version=2)
def evaluate(
    out: Path,
    model: Path,
    gold: Path,
    training: Path,
    frequent: list[str] | None,
    *,
    device: str | None = None,
) -> None:
    """The scores of what `Extractor` predicts from the saved model, and under "raw" those without given entities."""
    extractor, facts = Extractor.load(model, device), metrics.TrainingFacts.of(read_documents(training))

    def scores(raw: bool) -> dict[str, Any]:
        inputs = (replace(d, entities=None if raw else d.entities, origin="") for d in read_documents(gold))
        return metrics.evaluate(zip(read_documents(gold), extractor.stream(inputs), strict=True), facts, frequent)

    finds = load_architecture(model).type_count
    write_json(out / METRICS, scores(raw=False) | ({"raw": scores(raw=True)} if finds else {}))
