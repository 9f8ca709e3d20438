"""Training a round's model, fitting its threshold on dev, and scoring it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dure_core.documents.corpus import read_documents
from dure_core.errors import DureError
from dure_core.evaluation import metrics
from dure_core.evaluation.threshold import adjust
from dure_core.extractor import Extractor
from dure_core.files import write_json
from dure_core.model.saved import Model, load_architecture, save_adjusted
from dure_core.progress import Progress, unwatched
from dure_core.selftrain.inheritance import initial
from dure_core.selftrain.tokenising import fitted_window, unlabelled_windows
from dure_core.settings import Settings
from dure_core.steps import digest, step
from dure_core.store import Store, copy_files
from dure_core.training.checkpoints import Checkpoints
from dure_core.training.job import Job
from dure_core.training.launch import Placement, launch, on_this_machine
from dure_core.training.shards import Shards

METRICS = "metrics.json"


def base_job(store: Store, lexicon: Path, labelled: Path, settings: Settings, parent: Path | None = None) -> Job:
    model = replace(settings.model, window=fitted_window(labelled, settings.model))
    # Only a round ranks texts, so runs that differ in that alone share their base training.
    training = replace(settings.training, ranking_weight=0, ranking_margin=0, ranking_per_token=False)
    start = initial(store, lexicon, model, bool(training.generator), training.seed, parent)
    if parent:
        training = replace(training, epochs_at_400=training.epochs_at_400 * training.warm_share)
    return Job(lexicon, labelled, start, (), 0.0, None, training, settings.ranks)


def distant_job(store: Store, base: Job, documents: Path, settings: Settings) -> Job:
    windows = unlabelled_windows(store, base.lexicon, documents, load_architecture(base.start).window)
    return replace(base, labelled=windows, training=replace(base.training, epochs=settings.rounds.distant_epochs))


def fold_job(base: Job, windows: Path) -> Job:
    """Its model only labels, so it learns neither to write nor to find entities."""
    return replace(base, labelled=windows, training=replace(base.training, generator=False, finder_share=0))


def round_job(base: Job, number: int, start: Path, pseudo: Sequence[Path], settings: Settings) -> Job:
    rounds, training = settings.rounds, settings.training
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
    store: Store,
    job: Job,
    dev: Path,
    *,
    device: str | None = None,
    place: Placement | None = None,
    progress: Progress = unwatched,
) -> Path:
    """A saved model, calibrated on dev. Without `place`, it is trained on this machine."""
    checkpoints = Checkpoints(store, f"checkpoint-{digest([job, dev], store)}.")
    placement = place or partial(on_this_machine, device_name=device)
    with store.lock(checkpoints.prefix):  # runs that share a training would clear up at the same moment
        model = trained(store, job, dev, run=lambda: launch(job, dev, checkpoints, placement, progress))
        checkpoints.clear()
    return model


@step(version=3)
def trained(out: Path, job: Job, dev: Path, *, run: Callable[[], Path]) -> None:
    if not any(window.pair_count for window in Shards([job.labelled])):
        raise DureError("No labelled document has two entities within one window. Raise the setting window.")
    copy_files(run(), out)


@step(version=1)
def adjusted(out: Path, model: Path, dev: Path, *, device: str | None = None) -> None:
    """The model with the rules and offsets that dev gives it."""
    copy_files(model, out)
    save_adjusted(out, adjust(Model.load(model, device), dev))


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
