"""Sorting a batch's records into new documents, withdrawals, what is known already, and quarantine."""

import random
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dure_core.documents.corpus import in_blocks
from dure_core.documents.document import Document
from dure_core.documents.formats import jsonl
from dure_core.documents.formats.records import Malformed, required
from dure_core.documents.reading import read_records
from dure_core.documents.schema import Schema
from dure_core.documents.shapes import parse_record, tell_apart
from dure_core.documents.standoff import Standoff
from dure_core.errors import SHOWN_FAULTS, Findings
from dure_core.files import create_text, json_line
from dure_core.model.vocabulary import Vocabulary
from dure_core.model.windows import MAX_ENTITIES, to_windows
from dure_flows.adapters.expectations.validator import BLOCK_DOCUMENTS, Validator
from dure_flows.retraining import corpus as lasting
from dure_flows.retraining.corpus import KNOWN, LABELLED, UNLABELLED, WITHDRAWN, Corpus, Row, short_hash
from dure_flows.retraining.inbox import Arrival

SAMPLE = 1000
QUARANTINED = "quarantined"


@dataclass
class _Reasons(Findings):
    """Every fault, by its place."""

    by_place: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def fault(self, place: str, cause: str) -> None:
        self.by_place[place].append(cause)


@dataclass(frozen=True)
class _Delivery:
    address: str
    id: str
    record: Any
    """None unless it came as JSON."""
    document: Document | None
    """None for a withdrawal."""


def _is_foreign(text: str) -> bool:
    """Whether enough of it lies outside ASCII that the tokenizer might not read it."""
    return 5 * len(text.encode()) > 6 * len(text)


class Gate:
    """Writes a batch's folder."""

    def __init__(self, corpus: Corpus, validator: Validator, vocabulary: Vocabulary, window: int, out: Path) -> None:
        self._corpus, self._validator, self._out = corpus, validator, out
        self._vocabulary, self._window = vocabulary, window
        self.findings, self.counts = _Reasons(), Counter[str]()
        self.quarantined: list[tuple[str, list[str]]] = []
        """The first few."""
        self.samples: dict[str, list[Document]] = {LABELLED: [], UNLABELLED: []}
        self._random = random.Random(0)

    def sort(self, arrivals: Sequence[Arrival]) -> None:
        batch, stored = len(self._corpus) + 1, 0
        with (
            create_text(self._out / lasting.INDEX, gzipped=True) as index,
            create_text(self._out / lasting.QUARANTINE) as self._quarantine,
            ExitStack() as parts,
        ):
            for delivery, record, kind, content in self._news(arrivals):
                text = delivery.document.content_hash().hex() if delivery.document else ""
                index.write(
                    json_line(Row(delivery.id, kind, content, text, short_hash(delivery.address), batch, stored))
                )
                self.counts[kind] += 1
                if delivery.document and kind != KNOWN:
                    if stored % lasting.PART_DOCUMENTS == 0:
                        parts.close()
                        name = lasting.part_name(stored // lasting.PART_DOCUMENTS)
                        part = parts.enter_context(create_text(self._out / name, gzipped=True))
                    part.write(json_line(record))
                    self._sample(delivery.document, kind)
                    stored += 1

    def _news(self, arrivals: Sequence[Arrival]) -> Iterator[tuple[_Delivery, dict[str, Any], str, str]]:
        """What a changed file still holds from before is not news, even if the corpus has moved on since."""
        rows, files = list(self._corpus.rows(len(self._corpus))), {short_hash(a.source.place) for a in arrivals}
        latest = lasting.latest(rows).values()
        current, labelled = {r.id: r.content for r in latest}, {r.id for r in latest if r.kind == LABELLED}
        old_files = {arrival.source.place for arrival in arrivals if not arrival.is_new}
        last = {(row.file, row.id): row for row in rows if row.file in files}
        before = {(r.file, r.id, r.content) for r in rows if r.file in files and r.batch == last[r.file, r.id].batch}
        del rows, latest
        changed: set[tuple[str, str]] = set()
        for delivery in self._sound(arrivals):
            document, source = delivery.document, (short_hash(delivery.address), delivery.id)
            record = jsonl.to_record(document) if document else {}
            content = short_hash(record | {"id": None}) if document else ""
            repeated = (*source, content) in before and source not in changed
            # The table that once labelled an unchanged text may have been cleared from the inbox.
            repeated |= delivery.address in old_files and delivery.id in labelled and not (document and document.gold)
            if repeated or current.get(delivery.id, "") == content:
                if not (document or repeated):
                    self.findings.notice(delivery.address, "withdrawals of documents that the corpus does not hold")
                yield delivery, record, KNOWN, content
                continue
            if document and current.get(delivery.id):
                self.findings.notice(document.place, "documents that replace an earlier version")
            current[delivery.id] = content
            changed.add(source)
            kind = (UNLABELLED if document.gold is None else LABELLED) if document else WITHDRAWN
            yield delivery, record, kind, content

    def _sound(self, arrivals: Sequence[Arrival]) -> Iterator[_Delivery]:
        for block in in_blocks(self._read(arrivals), BLOCK_DOCUMENTS, lambda d: d.document.weight if d.document else 1):
            documents = [d.document for d in block if d.document]
            self._validator.check_block(documents, self.findings)
            # Once in the corpus, a document that the model cannot read would stop every later training.
            suspects = [
                replace(d, relations=None)
                for d in documents
                if (len(d.entities or ()) > MAX_ENTITIES or _is_foreign(d.text))
                and d.place not in self.findings.by_place
            ]
            to_windows(suspects, self._vocabulary, Schema([]), self._window, self._refuse)
            for delivery in block:
                if (own := delivery.document) and (reasons := self.findings.by_place.pop(own.place, None)):
                    self._set_aside(own.place, reasons, delivery.record or jsonl.to_record(own))
                else:
                    yield delivery

    def _refuse(self, document: Document, cause: str) -> None:
        self.findings.fault(document.place, cause)

    def _read(self, arrivals: Sequence[Arrival]) -> Iterator[_Delivery]:
        unreadable, titles = _Reasons(), defaultdict[str, Counter[str]](Counter)
        copies = {arrival.source.place: arrival for arrival in arrivals}
        for found in read_records([arrival.source for arrival in arrivals], unreadable):
            record, address = found.content, found.file
            returned = isinstance(record, dict) and record.keys() == {"place", "reasons", "record"}  # from quarantine
            if returned and (record := record["record"]) is None:
                self.findings.notice(found.origin, "lines of a quarantine file that hold no record")
                continue
            found.content, kept = record, None if isinstance(record, Standoff) or found.shape == "brat" else record
            if isinstance(record, dict) and record.get("withdrawn") is True:
                try:
                    yield _Delivery(address, required(record, "id", str), record, None)
                except Malformed as error:
                    self._set_aside(found.origin, [str(error)], record)
            elif document := parse_record(found, self.findings):
                tell_apart(document, found, titles[address], self.findings)
                if document.gold is None:
                    ignored = len(document.relations or ())
                    self.findings.notice(document.place, "relations made by a model, ignored", ignored)
                    document = replace(document, relations=None, source="human")
                yield _Delivery(address, document.id, kept, document)
            else:
                self._set_aside(*self.findings.by_place.popitem(), kept)
                if kept is None:
                    self._keep_file(copies[address])
        for what, count in unreadable.counts.items():
            self.findings.notice(unreadable.first_places[what], what, count)
        for place, reasons in unreadable.by_place.items():
            self._set_aside(place, reasons, None)
            parts = place.split(", ")
            for address in copies.keys() & {", ".join(parts[: n + 1]) for n in range(len(parts))}:
                self._keep_file(copies[address])

    def _keep_file(self, arrival: Arrival) -> None:
        """What is not a JSON record is kept as the file that it came in."""
        kept = self._out / "unreadable" / f"{arrival.content}-{Path(arrival.source.name).name[-100:]}"
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            shutil.copyfile(arrival.source.path, kept)

    def _set_aside(self, place: str, reasons: list[str], record: Any) -> None:
        self.counts[QUARANTINED] += 1
        self._quarantine.write(json_line({"place": place, "reasons": reasons, "record": record}))
        if len(self.quarantined) < SHOWN_FAULTS:
            self.quarantined.append((place, reasons))

    def _sample(self, document: Document, kind: str) -> None:
        sample = self.samples[kind]
        if len(sample) < SAMPLE:
            sample.append(document)
        elif (slot := self._random.randrange(self.counts[kind])) < SAMPLE:
            sample[slot] = document
