"""What each round came to, and the folder that a training leaves for the user."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.evaluation.generator_quality import diversity, perplexity
from dure_core.files import read_json, whole, write_json
from dure_core.model import saved
from dure_core.selftrain.card import model_card
from dure_core.selftrain.corpora import LEFT_OUT
from dure_core.selftrain.holdout import DEV, HOLDOUT, SEEN, TEST
from dure_core.selftrain.layout import CARD, MODEL, REPORT, REPORT_PAGE, ROUNDS, texts_name
from dure_core.selftrain.pseudo_labels import COUNTS
from dure_core.selftrain.pseudo_text import TEXTS
from dure_core.selftrain.teaching import Teacher
from dure_core.settings import Settings
from dure_core.steps import seconds, step
from dure_core.training.loop import LOSS_FILE

VERSION = 1
SIGNS = dict.fromkeys((MODEL, ROUNDS, REPORT, REPORT_PAGE, LEFT_OUT), f"{MODEL}/{saved.MANIFEST}") | {
    HOLDOUT: f"{HOLDOUT}/{SEEN}"
}
"""What a training writes, each with the file that shows it to be a training's."""
_QUALITY = "quality.json"


@dataclass(frozen=True)
class Round:
    """The outputs of a round's steps. Round 0 is the base training."""

    number: int
    model: Path
    dev: Path
    labels: tuple[Path, ...] = ()
    texts: tuple[Path, ...] = ()
    review: Path | None = None
    training: tuple[Path, ...] = ()
    """The steps that led to `model`."""
    teachers: tuple[Teacher, ...] = ()
    labelling: tuple[Path, ...] = ()
    """The steps that led to `labels`."""

    @property
    def texts_file(self) -> Path | None:
        return self.review and self.review / TEXTS

    def dev_f1(self) -> float:
        return float(read_json(self.dev)["f1"])

    def losses(self) -> dict[str, list[float]]:
        return dict(read_json(self.model / LOSS_FILE))

    def summary(self) -> dict[str, Any]:
        counts: Counter[str] = Counter()
        for shard in self.labels:
            counts.update(read_json(shard / COUNTS))
        steps = {
            "labelling": self.labelling + self.labels,
            "generation": self.texts,
            "training": {self.model, *self.training},
            "evaluation": [self.dev.parent],
        }
        return {
            "round": self.number,
            "steps": len(self.losses()["classifier"]),
            "dev": read_json(self.dev),
            "pseudo_labels": dict(counts),
            "teachers": [{"name": teacher.name, "dev_f1": read_json(teacher.dev)["f1"]} for teacher in self.teachers],
            "generator": read_json(self.review / _QUALITY) if self.review else {},
            "seconds": {name: sum(map(seconds, folders)) for name, folders in steps.items()},
        }


def parameters(settings: Settings, data: dict[str, Any]) -> dict[str, object]:
    """What tells a run from others."""
    return settings.flat() | {f"{part}.{k}": v for part in ("fingerprints", "documents") for k, v in data[part].items()}


def report_of(rounds: Sequence[Round], chosen: Round, test: Path | None, data: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "chosen": chosen.number,
        "data": data,
        "rounds": [result.summary() for result in rounds],
        "test": test and read_json(test),
    }


def best(rounds: Sequence[Round]) -> Round:
    """The earliest round with the highest dev F1."""
    return max(rounds, key=Round.dev_f1)


@step(version=1)
def review_texts(out: Path, shards: Sequence[Path], fluency_model: str | None) -> None:
    """A round's generated texts in one file, and their quality."""
    samples = list(read_documents([shard / TEXTS for shard in shards]))
    write_documents(samples, out / TEXTS)
    texts, accepted = [s.text for s in samples], sum(s.meta["accepted"] for s in samples)
    quality = {
        "samples": len(samples),
        "well_formed": sum(s.meta["fault"] is None for s in samples),
        "accepted": accepted,
        "acceptance": accepted / len(samples),
        "positives": sum(s.meta["role"] == "x+" for s in samples),
        "negatives": sum(s.meta["role"] == "x-" for s in samples),
        "dist": diversity(texts),
    }
    write_json(out / _QUALITY, quality | ({"perplexity": perplexity(texts, fluency_model)} if fluency_model else {}))


def package(
    out: Path,
    rounds: Sequence[Round],
    chosen: Round,
    test: Path | None,
    corpora: Path,
    data: dict[str, Any],
    settings: Settings,
) -> dict[str, Any]:
    """Write the chosen round's model, each round's texts, the holdout and the report, which is also returned."""
    report = report_of(rounds, chosen, test, data)
    with whole(out / MODEL) as model:
        model.mkdir()
        for name in (saved.MANIFEST, saved.WEIGHTS):
            shutil.copyfile(chosen.model / name, model / name)
        saved.copy_lexicon(chosen.model, model)
        write_json(model / saved.SETTINGS, settings.flat())
        card = model_card(
            report,
            settings,
            Schema.load(model / saved.SCHEMA),
            saved.load_architecture(model).window,
            saved.load_adjustment(model).rules,
        )
        (model / CARD).write_text(card, encoding="utf-8", errors="backslashreplace")
    with whole(out / ROUNDS) as folder:
        folder.mkdir()
        for result in rounds:
            if result.texts_file:
                shutil.copyfile(result.texts_file, folder / texts_name(result.number))
    with whole(out / HOLDOUT) as folder:
        folder.mkdir()
        for name in (DEV, TEST, SEEN):
            shutil.copyfile(corpora / name, folder / name)
    with whole(out / LEFT_OUT) as scratch:
        shutil.copyfile(corpora / LEFT_OUT, scratch)
    with whole(out / REPORT) as scratch:
        write_json(scratch, report)
    return report
