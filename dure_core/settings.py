"""Every setting of a run, and the presets.

Users name a setting by its bare key. The groups exist so that a step is named only after the settings
that steer it. This module imports no torch, so a mistyped key fails at once.
"""

import math
import typing
from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self

from dure_core.errors import DureError, nearest


def _within(default: Any, low: float, high: float = math.inf, *, names_output: bool = True) -> Any:
    return field(default=default, metadata={"range": (low, high)}, compare=names_output)


@dataclass(frozen=True)
class DataSettings:
    dev_share: float = _within(0.15, 0.01, 0.9)
    test_share: float = _within(0.1, 0, 0.5)
    test_from: int = _within(500, 1)
    label_share: float = _within(1.0, 0.0001, 1)
    shard_size: int = _within(512, 1)


@dataclass(frozen=True)
class ModelSettings:
    backbone: str = "google/flan-t5-base"
    generator_backbone: str | None = None
    finder: bool = True
    head: Literal["light", "atlop"] = "light"
    window: int | None = _within(None, 32, 4096)


@dataclass(frozen=True)
class TrainingSettings:
    seed: int = _within(0, 0, 2**31)
    epochs: float | None = _within(None, 0.001)
    epochs_at_400: float = _within(20.0, 0.001)
    warm_share: float = _within(0.5, 0.001, 1)
    batch_size: int | None = _within(None, 1)
    learning_rate: float = _within(2e-4, 0)
    encoder_learning_rate: float = _within(5e-5, 0)
    head_learning_rate: float = _within(1e-3, 0)
    warmup: float = _within(0.06, 0, 1)
    weight_decay: float = _within(0.01, 0)
    clip: float = _within(1.0, 1e-6)
    dropout: float = _within(0.1, 0, 0.9)
    attention_dropout: float = _within(0.1, 0, 0.9)
    masking: float = _within(0.0, 0, 0.9)
    joining: float = _within(0.5, 0, 1)
    freeze_embeddings: bool = True
    loss: Literal["cross-entropy", "adaptive-threshold", "positive-unlabelled"] = "cross-entropy"
    negatives: float = _within(1.0, 0.001, 1)
    label_recall: float = _within(0.33, 0.01, 1)
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    generator: bool | None = None
    generator_examples: int = _within(4, 1)
    generator_target: Literal["sentences", "document"] = "sentences"
    classifier_weight: float = _within(5.0, 0)
    finder_weight: float = _within(1.0, 0)
    finder_share: float = _within(0.5, 0.01, 1)
    generator_weight: float = _within(0.2, 0)
    ranking_weight: float = _within(0.02, 0)
    ranking_margin: float = _within(0.3, 0)
    ranking_per_token: bool = True


@dataclass(frozen=True)
class RankSettings:
    ranks: int = _within(1, 1)
    zero_stage: int | None = _within(None, 1, 3)
    offload: bool = False
    accumulation: int = _within(1, 1)
    checkpoint_seconds: float = _within(60.0, 0, names_output=False)

    @property
    def uses_zero(self) -> bool:
        return self.ranks > 1 or self.zero_stage is not None or self.offload


@dataclass(frozen=True)
class RoundSettings:
    """They choose the steps, and name none."""

    distant_epochs: float = _within(1.0, 0.001)
    rounds: int = _within(1, 0)
    round_epochs: float = _within(1.0, 0.001)
    round_steps: int | None = _within(None, 1)
    round_learning_rate: float | None = _within(None, 0)
    round_masking: float = _within(0.1, 0, 0.9)
    round_finder_share: float = _within(0.25, 0.01, 1)
    labelled_share: float = _within(0.2, 0, 0.99)
    label_softness: float = _within(1.0, 0, 2)
    adjusting: bool = True
    pseudo_labels: bool = True
    keeping: Literal["all", "rebalanced", "adaptive"] = "all"
    folds: int | None = _within(None, 2, 100)
    fresh_students: bool = False
    teachers: str | None = None
    fallback_teacher: str | None = None
    teacher_learning_rate: float = _within(2e-4, 0)
    writer: Literal["pretrained", "latest", "base"] = "pretrained"
    triples: int | None = _within(None, 0)
    adaptive: bool = True
    fluency_model: str | None = None

    @property
    def labels_unlabelled(self) -> bool:
        return self.pseudo_labels and self.rounds > 0


@dataclass(frozen=True)
class SamplingSettings:
    samples: int = _within(1, 1, 256)
    temperature: float = _within(0.3, 0.01)
    top_p: float = _within(0.9, 0.01, 1)
    max_tokens: int = _within(64, 4, 4096)


PRESETS: dict[str, dict[str, object]] = {
    "base": {"fallback_teacher": "google/flan-t5-large", "round_epochs": 2},
    "cpu": {
        "backbone": "google/flan-t5-small",
        "generator_backbone": "google/flan-t5-base",
        "epochs_at_400": 8,
        "batch_size": 4,
        "learning_rate": 5e-4,
        "attention_dropout": 0,
        "fallback_teacher": "google/flan-t5-base",
        "teacher_learning_rate": 3e-4,
    },
    "best": {
        "backbone": "google/flan-t5-large",
        "generator_backbone": "google/flan-t5-base",
        "teachers": "google/flan-t5-large,google/flan-t5-large",
        "round_epochs": 2.5,
    },
    "paper": {
        "finder": False,
        "window": 1024,
        "joining": 0,
        "head": "atlop",
        "loss": "adaptive-threshold",
        "epochs_at_400": 80,
        "batch_size": 8,
        "learning_rate": 5e-5,
        "head_learning_rate": 5e-5,
        "freeze_embeddings": False,
        "generator": True,
        "adjusting": False,
        "writer": "latest",
        "generator_examples": 8,
        "generator_target": "document",
        "generator_weight": 1,
        "ranking_weight": 1,
        "ranking_per_token": False,
        "rounds": 5,
        "round_masking": 0,
        "labelled_share": 0,
        "label_softness": 0,
        "samples": 8,
        "temperature": 0.7,
        "max_tokens": 1024,
    },
}


@dataclass(frozen=True)
class Settings:
    data: DataSettings
    model: ModelSettings
    training: TrainingSettings
    ranks: RankSettings
    rounds: RoundSettings
    sampling: SamplingSettings

    @classmethod
    def of(cls, preset: str = "base", changes: Mapping[str, object] | None = None) -> Self:
        """A preset with some keys changed. Values may be strings, as on a command line."""
        if preset not in PRESETS:
            raise DureError(f"There is no preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
        groups = typing.get_type_hints(cls)
        known = {f.name: (group, f) for group, kind in groups.items() for f in fields(kind)}
        chosen: dict[str, dict[str, Any]] = {group: {} for group in groups}
        changes = dict(changes or {})
        if "learning_rate" in changes:
            changes.setdefault("encoder_learning_rate", changes["learning_rate"])
        if changes.keys() & {"backbone", "writer"}:
            changes.setdefault("generator_backbone", None)
        if changes.keys() & {"backbone", "teachers"}:
            changes.setdefault("fallback_teacher", None)
        for key, value in (PRESETS[preset] | changes).items():
            if key not in known:
                raise DureError(f"There is no setting {key!r}.{nearest(str(key), known)}")
            group, declared = known[key]
            chosen[group][key] = _parse(declared, value)
        if chosen["training"].get("generator") is None:
            chosen["training"]["generator"] = RoundSettings(**chosen["rounds"]).rounds > 0
        settings = cls(**{group: kind(**chosen[group]) for group, kind in groups.items()})
        if (loss := settings.training.loss) != "cross-entropy" and settings.rounds.label_softness:
            raise DureError(f"loss={loss} takes hard labels only: set label_softness=0.")
        return settings

    def of_student(self) -> Self:
        """The settings of the trained model, which holds no generator if a pretrained one writes."""
        if self.rounds.writer != "pretrained":
            return self
        model = replace(self.model, generator_backbone=None)
        return replace(self, model=model, training=replace(self.training, generator=False))

    def of_teachers(self, fallback: bool = False) -> list[Self]:
        """Each teacher is a classifier alone. Each further model of one backbone takes the next seed."""
        names = listed(self.rounds.teachers or (fallback and self.rounds.fallback_teacher))
        seeds = [self.training.seed + [self.model.backbone, *names[:n]].count(name) for n, name in enumerate(names)]
        model = replace(self.model, generator_backbone=None, finder=False)
        training = replace(self.training, generator=False, learning_rate=self.rounds.teacher_learning_rate)
        return [
            replace(self, model=replace(model, backbone=name), training=replace(training, seed=seed))
            for name, seed in zip(names, seeds, strict=True)
        ]

    def flat(self) -> dict[str, Any]:
        return {key: value for group in asdict(self).values() for key, value in group.items()}


def listed(names: object) -> list[str]:
    """A list, or names between commas."""
    parts = names if isinstance(names, list) else str(names or "").split(",")
    return [name for part in parts if (name := str(part).strip())]


def _parse(declared: Field[Any], value: object) -> object:
    if declared.name == "teachers":
        value = ",".join(listed(value)) or None
    text, options = str(value).strip(), typing.get_args(declared.type) or (declared.type,)
    if type(None) in options and text.lower() in ("none", "null", "auto"):
        return None
    if typing.get_origin(declared.type) is Literal:
        if text in options:
            return text
        wanted = "one of " + ", ".join(options)
    elif bool in options:
        if text.lower() in ("true", "false"):
            return text.lower() == "true"
        wanted = "true or false"
    elif str in options:
        return text
    else:
        low, high = declared.metadata["range"]
        try:
            number = options[0](text)
        except ValueError:
            number = math.nan
        if math.isfinite(number) and low <= number <= high:
            return number
        kind = "a whole number" if int in options else "a number"
        wanted = f"{kind} from {low} to {high}" if high < math.inf else f"{kind} of at least {low}"
    raise DureError(f"The setting {declared.name} must be {wanted}, not {text!r}.")
