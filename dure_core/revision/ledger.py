"""The questions of an audit's folder and everyone's answers, in SQLite. An answer is on disk when its call returns."""

import json
import sqlite3
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dure_core.documents.document import Document
from dure_core.documents.formats import jsonl
from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.files import fingerprint, read_versioned
from dure_core.revision import layout
from dure_core.revision.agreement import fleiss_kappa
from dure_core.revision.questions import Question, read_questions

VERSION = 1
Verdict = Literal["accept", "reject", "skip"]
_LEASE_SECONDS = 300
_LONGEST_NAME = 100
_TABLES = f"""
create table if not exists loaded (fingerprint text);
create table if not exists documents (key text primary key, record text);
create table if not exists wordings (number integer primary key, key text unique, question text);
create table if not exists questions (
    number integer primary key, rank integer, kind text, yes integer default 0, no integer default 0
);
create table if not exists answers (
    turn integer primary key, reviewer text, number integer, verdict text, settles integer, unique (number, reviewer)
);
create index if not exists in_order on questions (rank, kind, yes, no);
create index if not exists tied on questions (rank) where yes = no and yes > 0;
create index if not exists by_reviewer on answers (reviewer, turn, number, verdict);
pragma user_version = {VERSION};
"""
# A question that the latest audit does not list has no rank. It is kept for its answers.
_UNANSWERED = """rank is not null and (:kind is null or kind = :kind)
    and not exists (select 1 from answers a where a.number = q.number and a.reviewer = :reviewer)"""
_TIED, _WANTING = "yes = no and yes > 0", "yes + no < :opinions"


@dataclass(frozen=True)
class Decision:
    question: Question
    accepted: bool
    reviewers: list[str]
    """Those in the majority."""
    answers: int


def reviewer_name(given: str) -> str:
    """One person, however they type it."""
    name = " ".join(unicodedata.normalize("NFKC", given).casefold().split())
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise DureError(f"A reviewer's name has 1 to {_LONGEST_NAME} printable characters.")
    return name


class Ledger:
    def __init__(self, folder: Path, opinions: int = 2) -> None:
        """Each question is put to `opinions` reviewers, and to one more while they are tied."""
        if absent := next((name for name in layout.FILES if not (folder / name).is_file()), None):
            raise DureError(f"{folder} has no {absent}. Name the folder of a finished `dure audit`, on this machine.")
        self.folder, self._opinions, self._lock = folder, opinions, threading.RLock()
        self.summary = read_versioned(folder / layout.SUMMARY, layout.VERSION)
        self.schema = Schema.load(folder / layout.SCHEMA)
        self._shown: dict[str, tuple[int, float]] = {}
        with self._explained():
            self._db = sqlite3.connect(
                folder / layout.LEDGER, timeout=60, isolation_level=None, check_same_thread=False
            )
            if (version := self._db.execute("pragma user_version").fetchone()[0]) > VERSION:
                raise DureError(f"{folder / layout.LEDGER}: its format version is {version}; upgrade DuRE")
            if not version:
                self._db.executescript(_TABLES)
        self._load_lists()

    def next(self, reviewer: str, kind: str | None = None) -> Question | None:
        """A tie first. A question that enough others have before them is passed over, while there is another."""
        with self._transaction("deferred") as db:
            now, asked = time.monotonic(), self._asking(reviewer, kind)
            busy = Counter(n for name, (n, until) in self._shown.items() if name != reviewer and until > now)
            found = [
                (busy[number] >= max(1, self._opinions - answers), number)
                for wanted in (f"{_TIED} and not {_WANTING}", _WANTING)
                for number, answers in db.execute(
                    f"""select number, yes + no from questions q
                    where {wanted} and {_UNANSWERED} order by rank limit :most""",
                    asked | {"most": len(busy) + 1},
                )
            ]
            return self._show(reviewer, min(found, key=lambda own: own[0])[1]) if found else None

    def answer(self, answers: Iterable[tuple[str, str, Verdict]], settling: bool = True) -> None:
        """Reviewer, question key and verdict: all of them or none. A later answer replaces a reviewer's earlier one.

        With `settling`, one that breaks a tie does not count towards kappa, since it was asked for by disagreement.
        """
        with self._transaction() as db:
            for reviewer, key, verdict in answers:
                if not (found := db.execute("select number from wordings where key = ?", [key]).fetchone()):
                    raise DureError(f"This audit has no candidate {key!r}.")
                db.execute("delete from answers where number = ? and reviewer = ?", [number := found[0], reviewer])
                self._shown.pop(reviewer, None)
                yes, no = self._recount(number)
                settles = settling and yes == no and yes + no >= max(2, self._opinions)
                db.execute("insert into answers values (null, ?, ?, ?, ?)", [reviewer, number, verdict, settles])
                self._recount(number)

    def undo(self, reviewer: str) -> Question | None:
        """Take back the reviewer's last answer to a listed question, and return that question."""
        with self._transaction() as db:
            last = """select turn, number from answers join questions using (number)
                where reviewer = ? and rank is not null order by turn desc limit 1"""
            if not (found := db.execute(last, [reviewer]).fetchone()):
                return None
            db.execute("delete from answers where turn = ?", found[:1])
            self._recount(found[1])
            return self._show(reviewer, found[1])

    def unskip(self, reviewer: str) -> None:
        with self._transaction() as db:
            db.execute("delete from answers where reviewer = ? and verdict = 'skip'", [reviewer])

    def progress(self, reviewer: str, kind: str | None = None) -> dict[str, int]:
        with self._transaction("deferred") as db:
            asked = self._asking(reviewer, kind)
            own = """select verdict, count(*) from answers join questions using (number)
                where reviewer = :reviewer and rank is not null and (:kind is null or kind = :kind) group by verdict"""
            left = f"select count(*) from questions q where ({_TIED} or {_WANTING}) and {_UNANSWERED}"
            counts = dict.fromkeys(("accept", "reject", "skip"), 0) | dict(db.execute(own, asked))
            return counts | {"left": db.execute(left, asked).fetchone()[0]}

    def standing(self, reviewer: str | None = None) -> dict[str, Any]:
        """Of all questions, or of those that a reviewer has answered, which tell that reviewer nothing in advance."""
        tallies = """select yes, no, first_yes, first_no, count(*) from (
                select sum(verdict = 'accept') yes, sum(verdict = 'reject') no,
                    sum(verdict = 'accept' and not settles) first_yes, sum(verdict = 'reject' and not settles) first_no
                from answers where verdict != 'skip'
                group by number having :reviewer is null or max(reviewer = :reviewer)
            ) group by 1, 2, 3, 4"""
        outcomes, firsts = Counter[str](), Counter[tuple[int, int]]()
        with self._transaction("deferred") as db:
            for yes, no, first_yes, first_no, count in db.execute(tallies, {"reviewer": reviewer}):
                outcomes["accepted" if yes > no else "rejected" if no > yes else "disputed"] += count
                firsts[first_yes, first_no] += count
        settled = outcomes["accepted"] + outcomes["rejected"]
        return {name: outcomes[name] for name in ("accepted", "rejected", "disputed")} | {
            "acceptance_rate": outcomes["accepted"] / settled if settled else None,
            "kappa": fleiss_kappa(firsts),
        }

    def counts(self) -> dict[str, dict[str, int]]:
        """The questions of each list, those of them without an answer, and each reviewer's answers."""
        queries = {
            "questions": "select kind, count(*) from questions where rank is not null group by kind",
            "unanswered": "select kind, sum(yes + no = 0) from questions where rank is not null group by kind",
            "reviewers": "select reviewer, sum(verdict != 'skip') from answers group by reviewer",
        }
        with self._transaction("deferred") as db:
            return {name: dict(db.execute(query)) for name, query in queries.items()}

    def open_questions(self, kind: str | None = None, most: int | None = None) -> list[Question]:
        """Those without an answer, and the ties."""
        query = """select question from questions join wordings using (number)
            where rank is not null and yes = no and (?1 is null or kind = ?1) order by rank limit ?2"""
        with self._transaction("deferred") as db:
            return [Question.from_json(text) for (text,) in db.execute(query, [kind, most or -1])]

    def decisions(self) -> list[Decision]:
        query = """select question, yes > no, json_group_array(reviewer), yes + no
            from questions join wordings using (number) join answers using (number)
            where yes != no and verdict = iif(yes > no, 'accept', 'reject') group by number"""
        with self._transaction("deferred") as db:
            return [
                Decision(Question.from_json(text), bool(accepted), sorted(json.loads(names)), count)
                for text, accepted, names, count in db.execute(query)
            ]

    def question(self, key: str) -> Question:
        return Question.from_json(self._stored("select question from wordings where key = ?", key))

    def document(self, question: Question) -> Document:
        record = self._stored("select record from documents where key = ?", question.document)
        return jsonl.parse(json.loads(record), "", lambda notice: None)

    def _stored(self, query: str, key: object) -> str:
        with self._lock, self._explained():
            if not (found := self._db.execute(query, [key]).fetchone()):
                raise DureError("A later audit has replaced this candidate. Load the page again.")
            return str(found[0])

    def _asking(self, reviewer: str, kind: str | None) -> dict[str, object]:
        return {"reviewer": reviewer, "kind": kind, "opinions": self._opinions}

    def _show(self, reviewer: str, number: int) -> Question:
        self._shown[reviewer] = number, time.monotonic() + _LEASE_SECONDS
        return Question.from_json(self._stored("select question from wordings where number = ?", number))

    def _recount(self, number: int) -> tuple[int, int]:
        count = "select total(verdict = 'accept'), total(verdict = 'reject') from answers where number = ?"
        yes, no = map(int, self._db.execute(count, [number]).fetchone())
        self._db.execute("update questions set yes = ?, no = ? where number = ?", [yes, no, number])
        return yes, no

    def _load_lists(self) -> None:
        """If an audit or the user has changed them. No question is forgotten, as Label Studio may yet answer it."""
        files = fingerprint(self.folder / name for name in layout.FILES)
        with self._transaction() as db:
            if db.execute("select 1 from loaded where fingerprint = ?", [files]).fetchone():
                return
            questions, documents = read_questions(self.folder, self.schema)
            for statement in ("delete from loaded", "delete from documents", "update questions set rank = null"):
                db.execute(statement)
            db.execute("insert into loaded values (?)", [files])
            records = ((key, json.dumps(jsonl.to_record(documents[key]))) for key in {q.document for q in questions})
            db.executemany("insert into documents values (?, ?)", records)
            wording = """insert into wordings (key, question) values (?, ?)
                on conflict (key) do update set question = excluded.question returning number"""
            numbers = [db.execute(wording, [q.key, q.to_json()]).fetchone()[0] for q in questions]
            listing = """insert into questions (number, rank, kind) values (?, ?, ?)
                on conflict (number) do update set rank = excluded.rank, kind = excluded.kind"""
            db.executemany(listing, ((numbers[rank], rank, q.kind) for rank, q in enumerate(questions)))

    @contextmanager
    def _transaction(self, mode: str = "immediate") -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._db:
            self._db.execute(f"begin {mode}")
            yield self._db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise DureError(f"{self.folder / layout.LEDGER}: {error}") from error
