"""Which files of an inbox are new and complete."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from posixpath import dirname

from dure_core.documents.formats import brat
from dure_core.documents.formats.json_files import read_json_records
from dure_core.documents.recognition import TABLE_FORMATS, is_named_like_a_document, is_wanted, recognise
from dure_core.documents.source import Source
from dure_core.errors import DureError, Findings
from dure_core.files import fingerprint
from dure_flows.adapters import storage
from dure_flows.adapters.storage.places import Folder
from dure_flows.retraining.corpus import Ledger

_THREADS = 16
_WAITING = "files that are still being written, left for the next run"
_SKIPPED = "files that are not documents, skipped"
_JOINED, _ALONE = ("pubtator", *TABLE_FORMATS), (".json", ".jsonl", ".pdf", ".docx", ".html", ".ann")


@dataclass(frozen=True)
class Arrival:
    source: Source
    """A copy, under its address."""
    tag: str
    content: str
    is_new: bool = True
    """Otherwise it is read again only for another file's sake."""


def collect(sources: Sequence[str], ledger: Ledger, settle: float, scratch: Path, findings: Findings) -> list[Arrival]:
    """Copy the files with new content, oldest first. The ledger learns of those that have none."""
    listed = {str(entry.place): entry for source in sources for entry in _list(source, findings)}
    changed = {address: e for address, e in listed.items() if ledger.files.get(address, [None])[0] != e.tag}
    local = [entry for entry in changed.values() if isinstance(entry.place, Folder)]  # an S3 object appears whole
    time.sleep(min(settle, max([0, *(entry.modified + settle - time.time() for entry in local)])))
    taken, suspects = set(ledger.contents), set(ledger.waiting)
    arrivals, known = list[Arrival](), set(taken)
    ledger.waiting = []
    entries = sorted(changed.values(), key=lambda entry: (entry.modified, str(entry.place)))
    copies = [scratch / f"{number}.inbox" for number in range(len(entries))]
    with ThreadPoolExecutor(_THREADS) as threads:
        steady = list(threads.map(_copied, entries, copies))
    for entry, copy, is_steady in zip(entries, copies, steady, strict=True):
        address, source = str(entry.place), _source(entry, copy)
        if not is_steady:
            findings.notice(address, _WAITING)
            continue
        content, before = fingerprint([copy]), ledger.files.get(address)
        # A file that goes back to what it once held is a change. Another name for a known file is not.
        if content == before[1] if before else content in known:
            findings.notice(address, "files whose content was taken before")
            if content in taken:  # and not only in this batch, which may yet be refused
                ledger.files[address] = [entry.tag, content]
            copy.unlink()
        elif entry.name and not is_wanted(source):
            findings.notice(address, _SKIPPED)
            ledger.files[address] = [entry.tag, content]
        elif isinstance(entry.place, Folder) and _is_cut_short(source):
            ledger.waiting.append(content)
            if content in suspects:
                arrivals.append(Arrival(source, entry.tag, content))
            else:
                findings.notice(address, _WAITING)
        else:
            known.add(content)
            arrivals.append(Arrival(source, entry.tag, content))
    return arrivals + _partners(arrivals, listed, scratch)


def _source(entry: storage.Entry, copy: Path) -> Source:
    return Source(copy, entry.name or PurePosixPath(str(entry.place)).name, str(entry.place))


def _partners(arrivals: list[Arrival], listed: dict[str, storage.Entry], scratch: Path) -> list[Arrival]:
    """The files that are read with these, new or not: brat's other half, and the texts and triples of one folder."""
    wanted, folders = set[str](), set[str]()
    for source in (arrival.source for arrival in arrivals):
        if source.suffix in (".txt", ".ann"):
            wanted |= {f"{source.place[:-4]}{suffix}" for suffix in (".txt", ".ann")}
        if source.suffix == ".ann":
            wanted.add(f"{dirname(source.place)}/{brat.CONFIGURATION}")
        if recognise(source) in _JOINED:
            folders.add(dirname(source.place))
    partners, taken = [], {arrival.source.place for arrival in arrivals}
    for number, (address, entry) in enumerate(listed.items()):
        source = _source(entry, scratch / f"{number}.partner")
        near = dirname(address) in folders and source.suffix not in _ALONE
        asked = address not in taken and (address in wanted or near) and _copied(entry, source.path)
        if asked and (address in wanted or recognise(source) in _JOINED):
            partners.append(Arrival(source, entry.tag, fingerprint([source.path]), is_new=False))
    return partners


def _list(source: str, findings: Findings) -> list[storage.Entry]:
    place, wanted = storage.place(source), []
    if isinstance(place, Folder) and not place.path.exists():
        raise DureError(f"{source}: no such file or folder")
    for entry in place.files():
        if any(part.startswith(".") for part in PurePosixPath(entry.name).parts):
            continue
        if entry.name and not is_named_like_a_document(entry.name):
            findings.notice(str(entry.place), _SKIPPED)
        else:
            wanted.append(entry)
    return wanted


def _copied(entry: storage.Entry, copy: Path) -> bool:
    """Whether the file is still as it was listed."""
    if not entry.place.download(copy):
        return False
    return not isinstance(entry.place, Folder) or [now.tag for now in entry.place.files()] == [entry.tag]


def _is_cut_short(source: Source) -> bool:
    """Whether the file ends in something unreadable, as it does when its writer has only paused."""
    if recognise(source) != "json":
        return False
    with source.path.open("rb") as stream:
        if stream.read(1) == b"{":
            stream.seek(-1, os.SEEK_END)
            if stream.read() == b"\n":  # whole lines, however bad the last one is
                return False
    findings, before_the_end = Findings(), 0
    for _ in read_json_records(source, findings):
        before_the_end = findings.fault_count
    return findings.fault_count > before_the_end
