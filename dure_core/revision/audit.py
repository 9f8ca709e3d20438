"""An audit's steps in order, whoever runs them, and the folder that it leaves."""

import shutil
from itertools import accumulate
from pathlib import Path
from typing import Any

from dure_core.documents.schema import Schema
from dure_core.files import fingerprint, read_json, whole, write_json
from dure_core.revision import layout, scorers
from dure_core.revision.listing import list_findings
from dure_core.revision.rules import read_rules
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.runner import Runner
from dure_core.settings import Settings


def audit(runner: Runner, sources: Sources, settings: Settings, rules: Path | None, out: Path) -> dict[str, Any]:
    """The sources must have passed validation. Returns the summary."""
    folds = runner.here(scorers.split_folds, sources, settings.rounds.folds or scorers.FOLDS)
    runner.store.need(folds)
    given = read_rules(rules, Schema.load(folds / layout.SCHEMA)) if rules else []
    jobs, held = scorers.scorer_jobs(runner, folds, scorers.scorer_settings(settings)), scorers.held_out(folds)
    # A fold's labels only set its scorer's scale.
    models = runner.train("Scorers' training", jobs, held)
    firsts = accumulate(read_json(folds / layout.SUMMARY)["folds"], initial=0)
    scored = runner.each("Scoring", scorers.score_fold, zip(models, held, firsts, strict=False))
    runner.store.need(lists := runner.here(list_findings, folds, scored, given))
    summary: dict[str, Any] = read_json(lists / layout.SUMMARY)
    summary["originals"] = [fingerprint([file]) for file in sources.labelled]
    with whole(out / layout.SUMMARY) as scratch:  # first, as it shows the other files to be an audit's
        write_json(scratch, {"version": layout.VERSION} | summary)
    for file in (folds / layout.CORPUS, folds / layout.SCHEMA, *(lists / name for name in layout.LISTS.values())):
        with whole(out / file.name) as scratch:
            shutil.copyfile(file, scratch)
    return summary
