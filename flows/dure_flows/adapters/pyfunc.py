"""The loader that a registered model names, so that `mlflow.pyfunc.load_model` needs no pickle."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from dure_core.documents.formats.jsonl import to_record
from dure_core.extractor import Extractor


class _Predictor:
    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor

    def predict(self, documents: Iterable[Mapping[str, Any]] | pd.DataFrame) -> list[dict[str, Any]]:
        if isinstance(documents, pd.DataFrame):
            documents = [row.dropna().to_dict() for _, row in documents.iterrows()]
        return list(map(to_record, self._extractor.stream(documents)))


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(Extractor.load(path))
