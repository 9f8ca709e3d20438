"""A scheduled training: from the lasting corpus and the production model to a promoted version."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from dure_core.errors import DureError
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.holdout import seen_files
from dure_core.selftrain.inheritance import mismatch
from dure_flows import promotion, pruning
from dure_flows.adapters import console, storage
from dure_flows.adapters.devices import has_gpus
from dure_flows.adapters.home import home
from dure_flows.adapters.models import candidate, find_model
from dure_flows.adapters.tracking import registry, stages
from dure_flows.adapters.tracking.stages import PRODUCTION, STAGING
from dure_flows.flows import self_training
from dure_flows.retraining.config import Config
from dure_flows.retraining.corpus import Corpus
from dure_flows.retraining.selection import select

_LEARNT = "corpus_batch"


@dataclass(frozen=True)
class Plan:
    parent: int | None
    after: int
    """The last batch of the run before, whose reports that run keeps."""
    through: int
    given: str
    """A fingerprint of the dev set, the test set and the schema."""
    content: str
    """A fingerprint of the corpus."""


def make_plan(config: Config, corpus: Corpus, after: int, given: str, content: str) -> Plan:
    parent = registry.at_alias(config.name, PRODUCTION)
    if parent and (reason := mismatch(parent.model(), config.training(has_gpus).of_student().model)):
        console.notice(f"training starts afresh and not from {parent}, because {reason}")
        parent = None
    return Plan(parent.number if parent else None, after, len(corpus), given, content)


def train(config: Config, corpus: Corpus, plan: Plan) -> int:
    """Returns the registered version."""
    parent = registry.version(config.name, plan.parent) if plan.parent else None
    identity, _, learnt = (parent.tags.get(_LEARNT, "") if parent else "").partition("/")
    learnt_through = int(learnt) if identity == corpus.ledger.identity else 0
    chosen = select(corpus.current(plan.through).values(), learnt_through, config.replay)
    if not chosen.labelled:
        raise DureError("The corpus has no labelled document yet. Put some in the inbox.")
    console.say(
        f"Training from {parent or 'the backbone'} on {len(chosen.labelled)} labelled, {len(chosen.new)} new "
        f"and {len(chosen.replayed)} replayed documents."
    )
    if chosen.copies:
        console.notice(f"documents that repeat another under a new id, counted once: {chosen.copies}")
    teachers = list(map(find_model, config.teacher))
    with tempfile.TemporaryDirectory(dir=home("scratch")) as scratch:
        folder, unlabelled = Path(scratch), [*chosen.new, *chosen.replayed]
        sources = Sources(
            [corpus.export(chosen.labelled, folder / "labelled.jsonl")],
            storage.corpus(config.dev),
            [corpus.export(unlabelled, folder / "unlabelled.jsonl")] if unlabelled else [],
            storage.corpus(config.test),
            next(map(storage.local, config.schema_files), None),
            seen_files(*(model.run for model in [*teachers, *([candidate(parent)] if parent else [])])),
        )
        corpus.copy_reports(range(plan.after + 1, plan.through + 1), checks := folder / "checks")
        lineage = {"parent": str(parent or "none"), _LEARNT: f"{corpus.ledger.identity}/{plan.through}"}
        settings, start = config.training(has_gpus), parent.model() if parent else None
        order = self_training.Order(
            sources,
            settings,
            config.frequent or None,
            config.name,
            folder / "out",
            start,
            lineage,
            checks,
            {t.label: t.model for t in teachers},
        )
        return int(self_training.run(order)["version"])


def advance(config: Config, version: int) -> str:
    """Promote as far as the config and the evidence allow, and then tidy up."""
    outcome = f"Version {version} is registered."
    if config.protect:
        stages.protect(config.name, promotion.check_relations(registry.version(config.name, version), config.protect))
    for stage in {"none": [], STAGING: [STAGING], PRODUCTION: [STAGING, PRODUCTION]}[config.promote_to]:
        try:
            promotion.promote(config.name, version, stage)
        except promotion.Refused as refusal:
            outcome += f" {refusal}"
            break
        outcome = f"Version {version} is in {stage}."
    pruning.prune(config.keep_days)
    return outcome
