"""Great Expectations suites over a corpus's documents, entities, mentions and relations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as expect
from great_expectations.data_context.types.base import ProgressBarsConfig

from dure_core.documents.corpus import document_blocks
from dure_core.documents.document import CAUSES, Document
from dure_core.documents.schema import Schema
from dure_core.errors import Findings

BLOCK_DOCUMENTS = 5000


@dataclass(frozen=True)
class Check:
    expectation: Any
    cause: str
    """Filled from the failing row."""
    news: str | None = None
    """If set, a failure is only counted, under this heading."""


class Validator:
    def __init__(self, schema: Schema | None) -> None:
        self._schema = schema
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("corpus").add_dataframe_asset("table")
        self._batches = asset.add_batch_definition_whole_dataframe("block")

    def check(self, documents: Iterable[Document], findings: Findings) -> int:
        """Add a corpus's faults and notices to `findings`, and return how many documents it has."""
        count, ids = 0, set[int]()
        unique = Check(_among("first", [True]), "another document has the same id; give each its own")
        for block in document_blocks(documents, BLOCK_DOCUMENTS):
            rows = []
            for document in block:
                rows.append((document.place, hash(document.id) not in ids))
                ids.add(hash(document.id))
            self._run(pd.DataFrame(rows, columns=["place", "first"]), [unique], findings)
            self.check_block(block, findings)
            count += len(block)
        return count

    def check_block(self, block: list[Document], findings: Findings) -> None:
        for table, checks in self._suites(block):
            self._run(table, checks, findings)

    def results(self, table: pd.DataFrame, expectations: Sequence[Any]) -> list[Any]:
        """In the order of the expectations, each with every failing row."""
        copies = [one.copy(update={"meta": {"check": number}}) for number, one in enumerate(expectations)]
        batch = self._batches.get_batch({"dataframe": table})
        results: list[Any] = batch.validate(gx.ExpectationSuite("corpus", copies), result_format="COMPLETE").results
        for result in results:
            if not result.success and not result.result:
                raise RuntimeError(f"{result.expectation_config.type} did not run: {result.exception_info}")
        return sorted(results, key=lambda result: result.expectation_config.meta["check"])

    def _run(self, table: pd.DataFrame, checks: Sequence[Check], findings: Findings) -> None:
        if table.empty:
            return
        failures = []
        for check, result in zip(checks, self.results(table, [check.expectation for check in checks]), strict=True):
            rows = table.loc[result.result.get("unexpected_index_list") or []]
            failures += [(index, check, row) for index, row in rows.to_dict("index").items()]
        for _, check, row in sorted(failures, key=lambda failure: failure[0]):
            if check.news:
                findings.notice(row["place"], check.news.format(**row))
            else:
                findings.fault(row["place"], check.cause.format(**row))

    def _suites(self, block: list[Document]) -> Iterator[tuple[pd.DataFrame, list[Check]]]:
        rows = [(d.place, d.entities is not None or d.relations is None) for d in block]
        documents = pd.DataFrame(rows, columns=["place", "listed"])
        yield documents, [Check(_among("listed", [True]), CAUSES["no entities"])]
        yield self._entities(block)
        yield _mentions(block)
        yield self._relations(block)

    def _entities(self, block: list[Document]) -> tuple[pd.DataFrame, list[Check]]:
        rows = [(d.place, e.id, e.type, len(e.mentions)) for d in block for e in d.entities or ()]
        checks = [
            Check(
                expect.ExpectCompoundColumnsToBeUnique(column_list=["place", "entity"]),
                CAUSES["repeated entity"],
            ),
            Check(expect.ExpectColumnValuesToBeBetween(column="mentions", min_value=1), CAUSES["no mentions"]),
        ]
        if self._schema and self._schema.entity_types is not None:
            cause = "entity {entity!r} has the type {type!r}, which the schema does not list"
            news = "entities of the new type {type!r}"
            checks.append(self._of_schema(_among("type", self._schema.entity_types), cause, news))
        return pd.DataFrame(rows, columns=["place", "entity", "type", "mentions"]), checks

    def _relations(self, block: list[Document]) -> tuple[pd.DataFrame, list[Check]]:
        rows, signatures = [], dict[tuple[str, str | None, str | None], int]()
        for document in block:
            place, types = document.place, {e.id: e.type for e in document.entities or ()}
            for r in document.relations or ():
                signature = r.type, types.get(r.head), types.get(r.tail)
                rows.append((place, r.head, r.tail, *signature, signatures.setdefault(signature, len(signatures))))
        checks = [
            Check(expect.ExpectColumnValuesToNotBeNull(column=f"{end}_type"), CAUSES[f"no {end}"])
            for end in ("head", "tail")
        ]
        if schema := self._schema:
            cause = "relation {type!r} is not in the schema"
            news = "triples of the new relation {type!r}"
            checks.append(self._of_schema(_among("type", list(schema.index)), cause, news))
            # An unknown relation or a missing end has its own check.
            refused = [
                number
                for (kind, head, tail), number in signatures.items()
                if kind in schema.index and head and tail and not schema.find(kind).allows(head, tail)
            ]
            allowed = expect.ExpectColumnValuesToNotBeInSet(column="signature", value_set=[-1, *refused])
            cause = "the schema does not allow {type!r} from {head_type} ({head!r}) to {tail_type} ({tail!r})"
            checks.append(self._of_schema(allowed, cause, "triples with a new head or tail type for their relation"))
        columns = ["place", "head", "tail", "type", "head_type", "tail_type", "signature"]
        return pd.DataFrame(rows, columns=columns), checks

    def _of_schema(self, expectation: Any, cause: str, news: str) -> Check:
        """Only a given schema refuses."""
        return Check(expectation, cause, None if self._schema and self._schema.given else news)


def _among(column: str, values: list[Any]) -> Any:
    return expect.ExpectColumnValuesToBeInSet(column=column, value_set=values or [""])  # an empty set is refused


def _mentions(block: list[Document]) -> tuple[pd.DataFrame, list[Check]]:
    rows = [
        (place, e.id, m.start, m.end, len(d.text))
        for d in block
        for place in [d.place]
        for e in d.entities or ()
        for m in e.mentions
    ]
    above = expect.ExpectColumnPairValuesAToBeGreaterThanB
    expectations = [
        expect.ExpectColumnValuesToBeBetween(column="start", min_value=0),
        above(column_A="end", column_B="start"),
        above(column_A="length", column_B="end", or_equal=True),
    ]
    table = pd.DataFrame(rows, columns=["place", "entity", "start", "end", "length"])
    return table, [Check(expectation, CAUSES["bad span"]) for expectation in expectations]
