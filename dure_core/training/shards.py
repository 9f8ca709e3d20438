"""Tokenised windows in Arrow files, which are mapped into memory rather than read."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa

from dure_core.model.windows import Window

_ARRAYS = [f.name for f in fields(Window) if f.name != "document"]
_SCHEMA = pa.schema(
    [
        ("document", pa.int32()),
        *((n, pa.list_(pa.float32() if n == "targets" else pa.int32())) for n in _ARRAYS),
    ]
)
FILE = "windows.arrow"


def write_windows(folder: Path, blocks: Iterable[Sequence[Window]]) -> None:
    with pa.ipc.new_file(str(folder / FILE), _SCHEMA) as writer:
        for block in filter(None, blocks):
            columns = {name: [getattr(window, name) for window in block] for name in _SCHEMA.names}
            writer.write_batch(pa.RecordBatch.from_pydict(columns, _SCHEMA))


class Shards(Sequence[Window]):
    """The windows of several shards as one list."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._blocks: list[tuple[np.ndarray, dict[str, tuple[np.ndarray, np.ndarray]]]] = []
        for folder in folders:
            with pa.memory_map(str(folder / FILE)) as source:
                for block in pa.ipc.open_file(source).read_all().to_batches():
                    arrays = {n: (block[n].offsets.to_numpy(), block[n].values.to_numpy()) for n in _ARRAYS}
                    self._blocks.append((block["document"].to_numpy(), arrays))
        self._firsts = np.cumsum([0, *(len(documents) for documents, _ in self._blocks)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, index: int) -> Window:  # type: ignore[override]
        block = int(np.searchsorted(self._firsts, index, "right")) - 1
        (documents, arrays), row = self._blocks[block], index - self._firsts[block]
        values = {name: data[offsets[row] : offsets[row + 1]] for name, (offsets, data) in arrays.items()}
        return Window(int(documents[row]), **values)

    def sizes(self, column: str) -> np.ndarray:
        """[windows] the length of one of the arrays."""
        return np.concatenate([np.diff(arrays[column][0]) for _, arrays in self._blocks])

    def pair_counts(self) -> np.ndarray:
        """[windows]"""
        entities = self.sizes("entities").astype(np.int64)
        return entities * (entities - 1)

    def rates(self, relation_count: int) -> np.ndarray:
        """[relations] the share of all pairs that have each."""
        counts = (np.bincount(a["relations"][1], a["targets"][1], relation_count) for _, a in self._blocks)
        return np.asarray(sum(counts) / self.pair_counts().sum())
