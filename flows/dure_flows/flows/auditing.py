"""An audit as a flow."""

from pathlib import Path
from typing import Any

from prefect import flow

from dure_core.files import read_json
from dure_core.revision.audit import audit
from dure_core.revision.scorers import scorer_settings
from dure_core.selftrain.algorithm import footprint
from dure_core.selftrain.corpora import Sources
from dure_core.selftrain.tokenising import NOTICES
from dure_core.settings import Settings
from dure_flows.adapters import console
from dure_flows.flows.tasks import Tasks, validate
from dure_flows.flows.workers import workers


def run(sources: Sources, settings: Settings, rules: Path | None, out: Path) -> dict[str, Any]:
    width = footprint(scorer_settings(settings), side_by_side=True)
    return workers().run(audit_corpus, width, sources, settings, rules, out, width)


@flow(validate_parameters=False, persist_result=False)
def audit_corpus(sources: Sources, settings: Settings, rules: Path | None, out: Path, width: int) -> dict[str, Any]:
    tasks = Tasks(width)
    with console.progress("Validating"):
        for notice in read_json(tasks.here(validate, sources) / NOTICES):
            console.notice(notice)
    return audit(tasks, sources, settings, rules, out)
