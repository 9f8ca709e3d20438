"""The two flows that run on a schedule. Until they know of work to do, they import nothing heavy."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from dure_core.errors import DureError, explained
from dure_core.files import fingerprint
from dure_flows.adapters import console, storage
from dure_flows.retraining import intake, output
from dure_flows.retraining.config import Config
from dure_flows.retraining.corpus import VERSION, Corpus
from dure_flows.retraining.output import Edition

Job = Callable[[Config, Callable[[], Corpus], Callable[[], None]], str | None]
"""Given a function that takes the inbox in and one that checks its lock, a job says what it did, if anything."""
take_in = task(cache_policy=NO_CACHE, persist_result=False)(intake.take_in)


@flow(persist_result=False)
def retrain(config: str) -> State[Any]:
    """Take in the inbox, train a new version if there is anything to learn, and promote it."""
    return _run(config, "training", _retrain)


@flow(persist_result=False)
def refresh(config: str) -> State[Any]:
    """Take in the inbox, and bring the production model's output up to date."""
    return _run(config, "extraction", _refresh)


def _run(address: str, purpose: str, job: Job) -> State[Any]:
    refusals: list[str | None] = []

    def current_corpus() -> Corpus:
        corpus, refusal = take_in(config)
        refusals.append(refusal)
        return corpus

    console.show_library_notices()
    try:
        with console.copied_to(get_run_logger().info), explained():
            _refuse_a_passing_home()
            config = Config.load(address)
            with (Corpus(config.name).place / f"{purpose}.lock").lock(wait=False) as still_held:
                done = job(config, current_corpus, still_held)
            console.say(done := done or "Nothing new.")
        if any(refusals):  # only now, so that a refused batch holds up no earlier work
            raise DureError(refusals[-1])
    except storage.Busy:
        console.say(busy := f"Skipped: an earlier {purpose} is still running.")
        return Completed(name="Skipped", message=busy)
    except (DureError, OSError) as error:
        console.say(f"Error: {error}")
        return Failed(message=console.printable(console.as_given(str(error))))
    return Completed(message=done)


def _refuse_a_passing_home() -> None:
    """A work pool starts each run in a temporary folder, where the default home would vanish with all it holds."""
    shared = os.environ.get("DURE_STORE") and os.environ.get("MLFLOW_TRACKING_URI")
    if not (shared or Path(os.environ.get("DURE_HOME", "")).expanduser().is_absolute()):
        raise DureError("Give the worker an absolute DURE_HOME, or both DURE_STORE and MLFLOW_TRACKING_URI.")


class _Journal(dict[str, Any]):
    """A stored record that only the holder of a lock may change."""

    def __init__(self, file: storage.Place, version: int, still_held: Callable[[], None]) -> None:
        super().__init__(file.read_record(version))
        self._file, self._version, self._still_held = file, version, still_held

    def note(self, **changes: object) -> None:
        self._still_held()
        self.update(changes)
        self._file.write_record(self._version, self)


def _retrain(config: Config, current_corpus: Callable[[], Corpus], still_held: Callable[[], None]) -> str | None:
    """A plan is stored before it is carried out, so a run that is killed is finished on the same documents."""
    record, done = _Journal(Corpus(config.name).place / "training.json", VERSION, still_held), []

    def carry_out(corpus: Corpus) -> None:
        from dure_flows.flows import retraining

        plan = retraining.Plan(**record["plan"])
        try:
            version = retraining.train(config, corpus, plan)
        except Exception:
            record.note(plan=None)  # the cause may be in the documents, which the next intake can mend
            raise
        done.append(retraining.advance(config, version))
        record.note(plan=None, through=plan.through, given=plan.given, content=plan.content)

    if record.get("plan"):
        carry_out(Corpus(config.name))
    corpus = current_corpus()
    given = fingerprint([*storage.corpus([*config.dev, *config.test]), *map(storage.local, config.schema_files)])
    if len(corpus) and (len(corpus), given) != (record.get("through"), record.get("given")):
        content = corpus.fingerprint()
        if (content, given) == (record.get("content"), record.get("given")):
            record.note(through=len(corpus))
        else:
            from dure_flows.flows.retraining import make_plan

            record.note(plan=vars(make_plan(config, corpus, record.get("through", 0), given, content)))
            carry_out(corpus)
    return " ".join(done)


def _refresh(config: Config, current_corpus: Callable[[], Corpus], still_held: Callable[[], None]) -> str | None:
    """The manifest names the edition that is being written, so one that is cut short is finished first."""
    from dure_flows.adapters.tracking import registry, stages

    if not config.extract:
        raise DureError("The config has no `extract` section.")
    out, done = storage.place(config.extract.out), []
    record = _Journal(out / output.MANIFEST, output.VERSION, still_held)

    def carry_out(corpus: Corpus) -> None:
        from dure_flows.flows.refreshing import update_output

        done.append(update_output(corpus, out, Edition(**record["current"]), Edition(**record["next"])))
        record.note(current=record["next"], next=None)

    identity = Corpus(config.name).ledger.identity
    if any(edition and edition["corpus"] not in ("", identity) for edition in record.values()):
        raise DureError(f"{out} holds the output of another corpus. Name another `out`, or empty it.")
    if record.get("next") and Edition(**record["next"]).is_begun(out):
        carry_out(Corpus(config.name))
    elif record.get("next"):  # production may have moved on, and finished shards are kept anyway
        record.note(next=None)
    corpus, version = current_corpus(), registry.at_alias(config.name, stages.PRODUCTION)
    if not version:
        return f"No version of {config.name!r} is in production yet, so nothing is extracted."
    current = Edition(**record["current"]) if record else output.start_anew(out)
    if len(corpus) and (current.model, current.through) != (str(version), len(corpus)):
        wanted = Edition(current.number + 1, str(version), corpus.ledger.identity, len(corpus))
        record.note(current=vars(current), next=vars(wanted))
        carry_out(corpus)
    return " ".join(done)
