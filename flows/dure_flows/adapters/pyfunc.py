"""The loader that a registered model names, so that `mlflow.pyfunc.load_model` needs no pickle."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from dure_core.documents.formats.jsonl import to_record
from dure_core.errors import DureError
from dure_core.extractor import Extractor


class _Predictor:
    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor

    def predict(self, documents: Iterable[Mapping[str, Any] | str] | pd.DataFrame) -> list[dict[str, Any]]:
        if isinstance(documents, pd.DataFrame):
            documents = [row.dropna().to_dict() for _, row in documents.iterrows()]
        # MLflow's server turns each value of "inputs" into an array.
        records = (
            {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in d.items()}
            if isinstance(d, Mapping)
            else str(d)
            for d in documents
        )
        try:
            return list(map(to_record, self._extractor.stream(records)))
        except DureError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error  # the only kind that its server shows


def _load_pyfunc(path: str) -> _Predictor:
    return _Predictor(Extractor.load(path, compile=False))
