"""A grid's file, and the cells that it stands for."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

from dure_core.configuration import beside, checked_name, folder_of, read_config, settings_of, with_backbones
from dure_core.documents.corpus import corpus_files
from dure_core.errors import DureError, nearest
from dure_core.selftrain.corpora import Sources
from dure_core.settings import Settings, listed

MOST_CELLS = 10_000
_CORPORA = "labelled", "dev", "unlabelled", "test", "distant"
_FILES = *_CORPORA, "schema"
_KEYS = "name", *_FILES, "frequent", "scored", "preset", "settings", "variants", "grid"


@dataclass(frozen=True)
class Cell:
    row: str
    """Cells that differ only in their seed share it."""
    files: Mapping[str, list[str]]
    settings: Settings

    def __str__(self) -> str:
        return f"{self.row}, seed {self.settings.training.seed}"

    def sources(self, local: Callable[[str], Path]) -> Sources:
        corpora = {role: corpus_files(list(map(local, self.files[role]))) for role in _CORPORA}
        return Sources(**corpora, schema=next(map(local, self.files["schema"]), None))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Grid:
    name: str
    frequent: list[str] | None
    cells: list[Cell]
    scores_last: bool
    """Whether a cell counts by its last round, and not by its best on dev."""

    @classmethod
    def load(cls, address: str, local: Callable[[str], Path], has_gpus: Callable[[], bool]) -> Self:
        """Every cell's settings are checked now, before any is trained."""
        content = read_config(local(address))
        try:
            for key in content:
                if key not in _KEYS:
                    hint = " Put it under `settings`." if key in Settings.of().flat() else nearest(str(key), _KEYS)
                    raise DureError(f"there is no key {key!r}.{hint}")
            name = checked_name(str(content.get("name") or Path(address).stem), "name")
            if (scored := content.get("scored") or "best") not in ("best", "last"):
                raise DureError(f"scored must be best or last, not {scored!r}")
            cells = _cells(content, folder_of(address), has_gpus)
            return cls(name, listed(content.get("frequent")) or None, cells, scored == "last")
        except DureError as error:
            raise DureError(f"{address}: {error}") from None


def _cells(content: Mapping[str, Any], folder: str, has_gpus: Callable[[], bool]) -> list[Cell]:
    common = {key: content.get(key) for key in (*_FILES, "preset")} | _table(content.get("settings"), "settings")
    variants = _table(content.get("variants"), "variants") or {"": {}}
    axes = {key: v if isinstance(v, list) else [v] for key, v in _table(content.get("grid"), "grid").items()}
    for key, values in axes.items():
        if not values or len(set(map(str, values))) < len(values):
            raise DureError(f"grid: {key} must list at least one value, and each value once")
    if (count := len(variants) * math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise DureError(f"it has {count} cells, and the limit is {MOST_CELLS}")
    cells = []
    for (variant, own), values in product(variants.items(), product(*axes.values())):
        point, own = dict(zip(axes, values, strict=True)), _table(own, f"variant {variant!r}")
        row = ", ".join(filter(None, [str(variant), *(f"{k}={v}" for k, v in point.items() if k != "seed")])) or "all"
        try:
            if clash := own.keys() & point.keys():
                raise DureError(f"{min(clash)} is set both by the variant and by the grid")
            cells.append(_cell(row, common | own | point, folder, has_gpus))
        except DureError as error:
            raise DureError(f"{row}: {error}") from None
    return cells


def _cell(row: str, changes: dict[str, Any], folder: str, has_gpus: Callable[[], bool]) -> Cell:
    given = {role: changes.pop(role) or [] for role in _FILES}
    files = {role: [beside(folder, str(a)) for a in (v if isinstance(v, list) else [v])] for role, v in given.items()}
    if not files["labelled"]:
        raise DureError("`labelled` must name a corpus")
    if len(files["schema"]) > 1:
        raise DureError("`schema` is one file")
    return Cell(row, files, settings_of(None, with_backbones(folder, changes), has_gpus))


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise DureError(f"{name} holds `key: value` lines")
    return value or {}
