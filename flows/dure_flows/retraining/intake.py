"""Taking an inbox's news into the lasting corpus. With nothing new, this imports nothing heavy."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from dure_core.errors import Findings
from dure_core.files import fingerprint
from dure_flows.adapters import console, storage
from dure_flows.adapters.home import home
from dure_flows.retraining import inbox
from dure_flows.retraining.config import Config
from dure_flows.retraining.corpus import Corpus, short_hash


def take_in(config: Config) -> tuple[Corpus, str | None]:
    """The corpus, and why the new files were refused if they were. Refused files stay new."""
    with (
        (Corpus(config.name).place / "intake.lock").lock(wait=True) as still_held,
        tempfile.TemporaryDirectory(dir=home("scratch")) as scratch,
    ):
        corpus, findings, refusal = Corpus(config.name), Findings(), None
        ledger, before = corpus.ledger, asdict(corpus.ledger)
        sources = [*config.labelled, *config.inbox]
        arrivals = inbox.collect(sources, ledger, config.settle_seconds, Path(scratch), findings)
        for notice in findings.notices:
            console.notice(notice)
        if arrivals:
            schema = config.schema_file and fingerprint([storage.local(config.schema_file)])
            key = short_hash([a.content for a in arrivals], config.max_bad_share, config.drift, schema, len(corpus))
            if ledger.refusal[:1] == [key]:
                refusal = ledger.refusal[1]
            else:
                from dure_flows.retraining.admission import admit

                refusal = admit(config, corpus, arrivals, key, Path(scratch), still_held)
            ledger.refusal = [key, refusal] if refusal else []
            if not refusal:
                ledger.files |= {arrival.source.place: [arrival.tag, arrival.content] for arrival in arrivals}
                ledger.contents += [arrival.content for arrival in arrivals]
        if asdict(ledger) != before:
            still_held()
            corpus.save()
    return corpus, refusal
