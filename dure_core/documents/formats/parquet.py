"""Parquet: a row for each document, in the shape of DuRE's JSON Lines. `meta` is JSON text."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dure_core.documents.document import Document
from dure_core.documents.formats import jsonl
from dure_core.documents.source import Source
from dure_core.errors import Findings

_MARK = b"dure"


def is_flat(source: Source) -> bool:
    """Whether it is a table of texts or of triples, as a CSV file would hold."""
    import pyarrow.parquet as pq

    with source.bytes() as data:
        return {"entities", "sents", "spans", "passages", "data"}.isdisjoint(pq.ParquetFile(data).schema_arrow.names)


def rows(source: Source) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet as pq

    with source.bytes() as data, pq.ParquetFile(data, pre_buffer=False) as file:
        ours = (file.schema_arrow.metadata or {}).get(_MARK)
        for batch in file.iter_batches(256):
            for row in batch.to_pylist():
                meta = row.get("meta")
                if ours:
                    row |= {"version": int(ours), "meta": meta and json.loads(meta)}
                elif meta is not None:
                    row["meta"] = json.loads(json.dumps(meta, default=str))  # such as dates
                yield row


def read(source: Source, findings: Findings) -> Iterator[tuple[str, Any]]:
    with source.guarded(findings):
        for number, row in enumerate(rows(source), 1):
            yield f"{source.place}, row {number}", row


def write(blocks: Iterable[list[Document]], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def listed(**fields: Any) -> Any:
        return pa.list_(pa.struct(fields))

    text, span = pa.string(), {"start": pa.int32(), "end": pa.int32()}
    mentions, evidence = listed(**span, fragments=listed(**span), name=text), listed(**span, page=pa.int32())
    triple = {"head": text, "tail": text, "type": text}
    columns = {
        "id": text,
        "source": text,
        "text": text,
        "entities": listed(id=text, type=text, name=text, kb_id=text, mentions=mentions),
        "relations": listed(**triple, source=text, found_by=text, score=pa.float64(), evidence=evidence),
        "sentences": listed(**span),
        "meta": text,
        "reviews": listed(**triple, accepted=pa.bool_(), reviewers=pa.list_(text)),
    }
    schema = pa.schema(columns, {_MARK: str(jsonl.VERSION)})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for block in blocks:
            records = [jsonl.to_record(d) | {"meta": None if d.meta is None else json.dumps(d.meta)} for d in block]
            writer.write_batch(pa.RecordBatch.from_pylist(records, schema))
