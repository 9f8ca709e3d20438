"""The user's corpora sorted into training, dev, test and unlabelled shards, without leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from dure_core.documents.corpus import document_blocks, read_documents, scan
from dure_core.documents.document import Document
from dure_core.documents.schema import Schema
from dure_core.documents.writing import write_documents
from dure_core.errors import DureError, Findings
from dure_core.files import create_text, fingerprint, json_line, write_json
from dure_core.selftrain.holdout import DEV, SEEN, TEST, Seen
from dure_core.settings import DataSettings
from dure_core.steps import step

TRAIN, SCHEMA, SUMMARY, LEFT_OUT = "train.jsonl", "schema.json", "summary.json", "left-out.jsonl"
DISTANT = "distant.jsonl"


@dataclass(frozen=True)
class Sources:
    labelled: list[Path]
    dev: list[Path]
    unlabelled: list[Path]
    test: list[Path]
    schema: Path | None
    seen: tuple[Path, ...] = ()
    """What the model that training starts from, and each given teacher, has seen."""
    format: str | None = None
    distant: list[Path] = field(default_factory=list)

    def read(self, files: list[Path]) -> Iterator[Document]:
        """Without a word about faults, which validation reports."""
        return scan(files, Findings(), format=self.format)


def _position(content: bytes) -> float:
    """Decided by the text alone, so a document keeps its side however the corpus grows.

    Dev takes the lowest positions, and the promotion set the highest.
    """
    return int.from_bytes(content[:4]) / 2**32


def _has(sources: Sources, count: int) -> bool:
    labelled = (document for document in sources.read(sources.labelled) if document.gold is not None)
    return any(islice(labelled, count - 1, count))


def _lot(document: Document) -> bytes:
    """Orders documents at random, and without regard to `_position`."""
    return document.content_hash()[4:]


def unlabelled_shards(corpora: Path) -> list[Path]:
    return sorted(corpora.glob("unlabelled-*.jsonl"))


def is_raw(shard: Path) -> bool:
    """Whether its documents lack entities."""
    return shard.stem.endswith("-raw")


@step(version=4)
def prepare(out: Path, sources: Sources, settings: DataSettings) -> None:
    """The sources must have passed validation."""
    stated = Schema.load(sources.schema) if sources.schema else None
    with create_text(out / LEFT_OUT) as left_out:
        sorter = _Sorter(sources, settings)
        for name, split in {TEST: sorter.test, DEV: sorter.dev, TRAIN: sorter.train, DISTANT: sorter.distant}.items():
            write_documents(map(stated.completed, split()) if stated else split(), out / name)
        for number, block in enumerate(document_blocks(sorter.unlabelled(), settings.shard_size)):
            for raw in {document.entities is None for document in block}:
                own = (document for document in block if (document.entities is None) == raw)
                write_documents(own, out / f"unlabelled-{number:06}{'-raw' * raw}.jsonl")
        left_out.writelines(map(json_line, sorter.left_out))
    sorter.refuse_unusable()
    sorter.seen.save(out / SEEN)
    write_json(out / SCHEMA, Schema.of(read_documents(out / TRAIN), stated).to_record())
    sorter.notice_untaught()
    given = {role: files for role, files in vars(sources).items() if files and isinstance(files, list)}
    roles = ["train", "dev", "test", "unlabelled", *["distant"] * bool(sources.distant)]
    summary = {
        "documents": {role: sorter.documents[role] for role in roles},
        "fingerprints": {role: fingerprint(files) for role, files in given.items()},
        "left_out": len(sorter.left_out),
        "notices": sorter.findings.notices,
    }
    write_json(out / SUMMARY, summary)


class _Sorter:
    """Streams each split. Test goes first and then dev, because later splits give way to earlier ones."""

    def __init__(self, sources: Sources, settings: DataSettings) -> None:
        self._sources, self._label_share = sources, settings.label_share
        self._inherited = Seen()
        for seen in map(Seen.load, sources.seen):
            self._inherited.trained |= seen.trained
            self._inherited.tuned |= seen.tuned
        self.seen = Seen(set(self._inherited.trained), set(self._inherited.tuned), bool(sources.test))
        self._dev_share = 0.0 if sources.dev else settings.dev_share
        self._test_share = settings.test_share if not sources.test and _has(sources, settings.test_from) else 0
        self._held_out: dict[bytes, tuple[str, str]] = {}
        self._triples: dict[str, Counter[str]] = defaultdict(Counter)
        self.documents: Counter[str] = Counter()
        self.findings = Findings()
        self.left_out: list[dict[str, str]] = []

    def test(self) -> Iterator[Document]:
        if self._test_share:
            return self._admit("test", self._labelled(self._sources.labelled, "labelled", side="test"))
        return self._admit("test", self._labelled(self._sources.test, "test"))

    def dev(self) -> Iterator[Document]:
        if self._sources.dev:
            return self._admit("dev", self._labelled(self._sources.dev, "dev"))
        return self._admit("dev", self._labelled(self._sources.labelled, "labelled", side="dev"))

    def train(self) -> Iterator[Document]:
        documents = self._labelled(self._sources.labelled, "labelled", side="train")
        return self._admit("train", (document for document in documents if not self._is_hidden(document)))

    def distant(self) -> Iterator[Document]:
        """Whatever made their relations, they are learnt from and never scored against."""

        def documents() -> Iterator[Document]:
            for document in self._sources.read(self._sources.distant):
                if document.relations is None:
                    self.findings.notice(document.place, "distant documents without labels, left out")
                else:
                    yield document.trusted()

        return self._admit("distant", documents())

    def unlabelled(self) -> Iterator[Document]:
        def documents() -> Iterator[Document]:
            yield from (d for d in self._sources.read(self._sources.labelled) if d.gold is None or self._is_hidden(d))
            for document in self._sources.read(self._sources.unlabelled):
                if document.relations:
                    self.findings.notice(document.place, "unlabelled documents whose relations are ignored")
                yield document

        return self._admit("unlabelled", (replace(document, relations=None) for document in documents()))

    def notice_untaught(self) -> None:
        for split in ("dev", "test"):
            for kind, count in self._triples[split].items():
                if kind not in self._triples["train"]:
                    what = f"{split} triples of relations that the training set lacks, which count as missed"
                    self.findings.notice(repr(kind), what, count)

    def refuse_unusable(self) -> None:
        notices = "".join(f"\n  {notice}" for notice in self.findings.notices)
        if not self._triples["train"] and (self._sources.dev or not self._triples["dev"]):
            raise DureError(f"The labelled corpus has no gold relation left to train on.{notices}")
        if not self._sources.dev and not (self._triples["train"] and self._triples["dev"]):
            raise DureError(
                f"{self.documents['train'] + self.documents['dev']} labelled documents are too few to split "
                "into a training and a dev set with relations in both. Label more, or give a dev set."
            )
        if self._sources.distant and not self._triples["distant"]:
            raise DureError(f"The distant corpus has no relation to learn from.{notices}")
        if not self._triples["dev"]:
            raise DureError(f"The dev corpus has no gold relation to tune on.{notices}")
        if self._sources.test and not self.documents["test"]:
            raise DureError(f"The test corpus has no labelled document.{notices}")

    @cached_property
    def _hidden(self) -> set[bytes]:
        """The training documents whose labels `label_share` takes away. A smaller share keeps part of a larger."""
        if self._label_share == 1:
            return set()
        labelled = (d for d in self._sources.read(self._sources.labelled) if d.gold is not None)
        lots = sorted({_lot(d) for d in labelled if d.content_hash() not in self._held_out})
        return set(lots[round(self._label_share * len(lots)) :])

    def _is_hidden(self, document: Document) -> bool:
        return bool(self._hidden) and _lot(document) in self._hidden

    def _side(self, document: Document) -> str:
        """Labels that an ancestor has learnt from cannot measure its descendant."""
        content = document.content_hash()
        if content in self._inherited.trained:
            return "train"
        if _position(content) < self._dev_share:
            return "dev"
        return (
            "test" if _position(content) >= 1 - self._test_share and content not in self._inherited.tuned else "train"
        )

    def _labelled(self, files: list[Path], role: str, side: str | None = None) -> Iterator[Document]:
        for document in self._sources.read(files):
            if side and self._side(document) != side:
                continue
            if (gold := document.gold) is None:
                fate = "used as unlabelled" if role == "labelled" else "left out"
                self.findings.notice(document.place, f"{role} documents without gold labels, {fate}")
            else:
                ignored = len(document.relations or ()) - len(gold)
                self.findings.notice(document.place, "relations made by a model, not counted as gold", ignored)
                yield replace(document, relations=gold, source="human")

    def _admit(self, split: str, documents: Iterator[Document]) -> Iterator[Document]:
        for document in documents:
            content = document.content_hash()
            holder, twin = self._held_out.get(content, (split, ""))
            if holder != split:
                self.findings.notice(document.place, f"{split} documents also in the {holder} set, left out")
                self.left_out.append({"split": split, "id": document.id, "also_in": holder, "as": twin})
                continue
            if split in ("dev", "test"):
                self._held_out[content] = split, document.id
            if split in ("train", "distant", "dev"):
                (self.seen.tuned if split == "dev" else self.seen.trained).add(content)
            if split in ("dev", "test") and content in self._inherited.trained:
                self.findings.notice(document.place, f"{split} documents that a given model was trained on")
            self.documents[split] += 1
            self._triples[split].update(r.type for r in document.relations or () if r.head != r.tail)
            yield document
