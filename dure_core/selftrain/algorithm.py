"""Dual self-training: Algorithm 1 of Feng and Lakshmanan, whoever runs its steps."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dure_core.documents.corpus import read_documents
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.evaluation.inspection import INSPECTION, inspect
from dure_core.evaluation.metrics import TrainingFacts
from dure_core.files import read_json
from dure_core.model.pretrained import pretrained_width
from dure_core.model.saved import load_architecture
from dure_core.selftrain import corpora, fitting, holdout, pseudo_labels, pseudo_text, requests, teaching, tokenising
from dure_core.selftrain.new_pairs import SOURCE_SHARDS, with_new_pairs
from dure_core.selftrain.pseudo_labels import FOUND, Teaching
from dure_core.selftrain.result import Round, best, review_texts
from dure_core.selftrain.runner import Runner
from dure_core.selftrain.sharding import detached
from dure_core.selftrain.teaching import Teacher
from dure_core.selftrain.writers import pretrained_writer
from dure_core.settings import Settings
from dure_core.steps import digest
from dure_core.training.job import Job

_TEXTS_A_RELATION = 32
_WORTH_A_TEACHER = 1000  # unlabelled documents
_TRAINING_WIDTH = 1.5  # memory goes with the square of the width, and training takes about twice as much


@dataclass(frozen=True)
class Recipe:
    corpora: Path
    """What `corpora.prepare` made."""
    settings: Settings
    frequent: list[str] | None
    start: Path | None = None
    """The model to go on from."""
    teachers: tuple[tuple[str, Path], ...] = ()
    """Finished models in the store, each after its name."""
    keeps_last: bool = False
    """The last round is chosen, whatever dev says."""


def footprint(settings: Settings, teachers: Iterable[Path] = (), side_by_side: bool = False) -> int:
    """The width of a model whose inference takes as much memory as the largest work of a worker."""
    taught = settings.of_teachers(fallback=settings.rounds.labels_unlabelled)
    widths = [pretrained_width(own.model) for own in (settings, *taught)]
    trains = side_by_side or len(widths) > 2 or settings.rounds.folds
    return max([round(max(widths) * _TRAINING_WIDTH ** bool(trains)), *(load_architecture(t).width for t in teachers)])


class SelfTraining:
    def __init__(self, runner: Runner, recipe: Recipe) -> None:
        """Tokenises, so that what cannot be read is refused before any training."""
        self._run, self._recipe, self._settings = runner, recipe, recipe.settings
        runner.store.need(split := recipe.corpora)
        self._train, self._dev, self._test, self._distant, self._schema_file = (
            detached(runner.store, split / name)
            for name in (corpora.TRAIN, holdout.DEV, holdout.TEST, corpora.DISTANT, corpora.SCHEMA)
        )
        self._unlabelled = corpora.unlabelled_shards(split) if self._settings.rounds.labels_unlabelled else []
        self.schema = Schema.load(self._schema_file)
        self._counts: dict[str, int] = read_json(split / corpora.SUMMARY)["documents"]
        self._labelled_count = self._counts["train"]
        self._student = recipe.settings.of_student()
        self._check()
        self.base = self._base_job(self._student, recipe.start)
        self.notices: list[str] = read_json(self.base.labelled / tokenising.NOTICES)
        if unknown := sorted(set(recipe.frequent or ()) - self.schema.index.keys()):
            self.notices.append(f"--frequent names ids that the schema lacks: {', '.join(unknown)}")
        for gold in (self._dev, self._test):
            if gold.stat().st_size:
                runner.here(tokenising.labelled_windows, self.base.lexicon, gold, self._student.model)

    def key(self) -> str:
        """The same for the same work, wherever its result is written."""
        teachers = [model for _, model in self._recipe.teachers]
        work = self.base.labelled, self.base.start, self._settings, self._recipe.frequent, teachers
        return digest((*work, self._recipe.corpora, self._recipe.keeps_last), self._run.store)

    def rounds(self) -> Iterator[Round]:
        settings = self._settings
        (base,) = self._pretrained("Base", [self.base])
        (trained,) = self._run.train("Base training", [base], self._dev)
        first = last = Round(0, *self._scored(trained), training=(base.start, trained))
        yield first
        labelled = base.labelled
        for number in range(1, settings.rounds.rounds + 1):
            done, shards = self._with_entities(Round(number, last.model, last.dev))
            done = self._written(self._labelled(done, shards), first, shards)
            if folds := settings.rounds.folds:
                done, labelled = self._relabelled(done, replace(base, labelled=labelled), folds)
            start = base.start if settings.rounds.fresh_students else trained
            job = fitting.round_job(
                replace(base, labelled=labelled), number, start, done.labels + done.texts, self._student
            )
            (trained,) = self._run.train(f"Round {number}: training", [job], self._dev)
            model, dev = self._scored(trained)
            review = self._run.here(review_texts, done.texts, settings.rounds.fluency_model) if done.texts else None
            yield (last := replace(done, model=model, dev=dev, training=(trained,), review=review))

    def chosen(self, rounds: Sequence[Round]) -> Round:
        return rounds[-1] if self._recipe.keeps_last else best(rounds)

    def test(self, chosen: Round) -> Path | None:
        return self._score(chosen.model, self._test) if self._test.stat().st_size else None

    def inspection(self, done: Round) -> Path:
        """On dev, so that looking at a model's errors does not spoil the test set."""
        return self._run.one(inspect, done.model, self._dev) / INSPECTION

    def _check(self) -> None:
        if (folds := self._settings.rounds.folds or 0) > self._labelled_count:
            raise DureError(f"folds={folds} needs as many training documents, and there are {self._labelled_count}.")
        if any(map(corpora.is_raw, self._unlabelled)) and not self._settings.model.finder:
            raise DureError("Some unlabelled documents have no entities, so they need finder=true.")
        if (self._recipe.teachers or self._settings.rounds.teachers) and not self._unlabelled:
            message = "teachers are not used: they teach through unlabelled documents, in a round with pseudo labels"
            logging.getLogger("dure_core").warning(message)
        for name, model in self._recipe.teachers:
            self._run.store.need(model)
            if self.schema.index.keys().isdisjoint(Schema.load(model / corpora.SCHEMA).index):
                raise DureError(f"The teacher {name} knows none of this corpus's relations.")

    def _base_job(self, settings: Settings, start: Path | None = None) -> Job:
        lexicon = self._run.here(tokenising.lexicon, settings.model, self._schema_file)
        labelled = self._run.here(tokenising.labelled_windows, lexicon, self._train, settings.model)
        return self._run.here(fitting.base_job, lexicon, labelled, settings, start)

    def _pretrained(self, whose: str, jobs: Sequence[Job]) -> Sequence[Job]:
        """The jobs, each starting from what it has learnt of the distant labels."""
        if not self._distant.stat().st_size:
            return jobs
        earlier = [self._run.here(fitting.distant_job, job, self._distant, self._settings) for job in jobs]
        models = self._run.train(f"{whose} pre-training on distant labels", earlier, self._dev)
        return [replace(job, start=model) for job, model in zip(jobs, models, strict=True)]

    @cached_property
    def _teachers(self) -> list[Teacher]:
        fallback = not self._recipe.teachers and self._counts["unlabelled"] >= _WORTH_A_TEACHER
        wanted = self._settings.of_teachers(fallback)
        jobs = self._pretrained("Teachers'", [self._base_job(own) for own in wanted])
        names = [f"{own.model.backbone}, seed {own.training.seed}" for own in wanted]
        given = [Teacher(name, m, m, self._score(m, self._dev)) for name, m in self._recipe.teachers]
        return given + self._taught("Teachers' training", names, jobs)

    def _taught(self, title: str, names: Sequence[str], jobs: Sequence[Job]) -> list[Teacher]:
        teachers = []
        for name, job, trained in zip(names, jobs, self._run.train(title, jobs, self._dev), strict=True):
            model, dev = self._scored(trained)
            teachers.append(Teacher(name, model, job.lexicon, dev, (trained,)))
        return teachers

    def _with_entities(self, done: Round) -> tuple[Round, list[Path]]:
        """The unlabelled shards that have entities. Raw ones that are to be labelled get them now."""
        raw = list(filter(corpora.is_raw, self._unlabelled))
        inputs = ((done.model, shard) for shard in raw)
        found = self._run.each(f"Round {done.number}: entities", pseudo_labels.find_entities, inputs)
        replaced = {shard: folder / FOUND for shard, folder in zip(raw, found, strict=True)}
        shards = (replaced.get(shard, shard) for shard in corpora.unlabelled_shards(self._recipe.corpora))
        return replace(done, labelling=found), [shard for shard in shards if not corpora.is_raw(shard)]

    def _labelled(self, done: Round, shards: Sequence[Path]) -> Round:
        """With the unlabelled documents labelled by the teachers or, without any, by the round before."""
        if not self._unlabelled:
            return done
        run, title, last = self._run, f"Round {done.number}", Teacher("", done.model, self.base.lexicon, done.dev)
        weights = teaching.shares(self._teachers, last, self.schema)
        asked = ((t.model, t.lexicon, shard, *self._asking) for t in weights for shard in shards)
        soft = run.each(f"{title}: soft labels", pseudo_labels.ask_teacher, asked)
        how, window = self._teaching(done.number, weights), load_architecture(last.model).window
        inputs = ((s, window, soft[n :: len(shards)], replace(how, seed=how.seed + n)) for n, s in enumerate(shards))
        labels = run.each(f"{title}: pseudo labels", pseudo_labels.teach_shard, inputs)
        made = (step for teacher in self._teachers if done.number == 1 for step in teacher.training)
        return replace(done, labels=labels, teachers=tuple(self._teachers), labelling=(*done.labelling, *made, *soft))

    def _relabelled(self, done: Round, base: Job, count: int) -> tuple[Round, Path]:
        """The given labels, joined with those of models that each learnt from the other folds."""
        run, title = self._run, f"Round {done.number}"
        others = [run.here(teaching.fold, base.labelled, n, count, False) for n in range(count)]
        own = [run.here(teaching.fold, self.base.labelled, n, count, True) for n in range(count)]
        jobs = [fitting.fold_job(base, windows) for windows in others]
        teachers = self._taught(f"{title}: folds", [f"fold {n + 1}" for n in range(count)], jobs)
        asked = ((teacher.model, windows, *self._asking) for teacher, windows in zip(teachers, own, strict=True))
        soft = run.each(f"{title}: relabelling", pseudo_labels.soft_labels, asked)
        how = self._teaching(done.number, dict.fromkeys(teachers, [1.0] * len(self.schema.index)))
        labelled = run.here(pseudo_labels.pseudo_label, self.base.labelled, soft, how)
        spent = *done.labelling, *(step for teacher in teachers for step in teacher.training), *soft
        return replace(done, teachers=(*done.teachers, *teachers), labelling=spent), labelled

    @property
    def _asking(self) -> tuple[Path, float]:
        return self.base.lexicon / corpora.SCHEMA, self._settings.rounds.label_softness

    def _teaching(self, number: int, weights: Mapping[Teacher, list[float]]) -> Teaching:
        chances, keeping = None, self._settings.rounds.keeping
        if keeping == "rebalanced":
            chances = teaching.rebalanced_chances(TrainingFacts.of(read_documents(self._train)).counts, self.schema)
        elif keeping == "adaptive":
            chances = teaching.adaptive_chances(list(weights), self.schema)
        seed = fitting.round_seed(self._settings.training.seed, number)
        return Teaching(self.base.lexicon, list(weights.values()), chances, seed)

    def _written(self, done: Round, first: Round, documents: Sequence[Path]) -> Round:
        """With generated texts. `documents` are unlabelled shards that have their entities."""
        run, settings, rounds = self._run, self._settings, self._settings.rounds
        if not settings.training.generator or rounds.triples == 0:
            return done
        seed, scores = fitting.round_seed(settings.training.seed, done.number), done.dev if rounds.adaptive else None
        pretrained = rounds.writer == "pretrained"
        count = rounds.triples or (_TEXTS_A_RELATION * len(self.schema.index) if pretrained else self._labelled_count)
        drawn = run.here(requests.draw, self._train, scores, count, settings.sampling.temperature, seed, pretrained)
        if pretrained:
            backbone = tokenising.by_content(settings.model.generator_backbone or settings.model.backbone)
            writer = run.here(pretrained_writer, backbone, self.base.lexicon / corpora.SCHEMA)
            named = [self._train, *documents[:SOURCE_SHARDS]]
            (drawn,) = run.each(f"Round {done.number}: names", with_new_pairs, [(drawn, writer, named, seed)])
        else:
            writer = (done if rounds.writer == "latest" else first).model
        inputs = (
            (writer, done.model, triples, settings.sampling, rounds.label_softness, seed + n)
            for n, triples in enumerate(requests.request_shards(drawn))
        )
        return replace(done, texts=run.each(f"Round {done.number}: generation", pseudo_text.pseudo_text, inputs))

    def _scored(self, trained: Path) -> tuple[Path, Path]:
        """The model as it is used, and its scores on dev."""
        model = self._run.one(fitting.adjusted, trained, self._dev) if self._settings.rounds.adjusting else trained
        return model, self._score(model, self._dev)

    def _score(self, model: Path, gold: Path) -> Path:
        return self._run.one(fitting.evaluate, model, gold, self._train, self._recipe.frequent) / fitting.METRICS
