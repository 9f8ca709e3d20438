"""Expectations drawn from the training corpus, and how far new documents depart from them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from great_expectations import expectations as expect

from dure_core.documents.document import Document
from dure_core.model.vocabulary import UNKNOWN, Vocabulary
from dure_flows.adapters.expectations.validator import Validator

_TYPES, _UNKNOWN = "entity types", "unknown tokens (%)"
_MARGIN, _MOSTLY, _MOSTLY_TYPES, _LEAST_UNKNOWN = 1.25, 0.8, 0.95, 3.0


@dataclass(frozen=True)
class Drift:
    group: str
    subject: str
    expected: str
    outside: float
    """In per cent."""
    examples: list[object]
    drifted: bool


def measure_drift(
    validator: Validator, vocabulary: Vocabulary, training: Sequence[Document], new: Mapping[str, Sequence[Document]]
) -> list[Drift]:
    if not training:
        return []
    found, wanted = [], list(_expectations(_measures(training, vocabulary)))
    for group, documents in new.items():
        columns = _measures(documents, vocabulary)
        for subject, expected, expectation in wanted:
            if columns[subject]:
                (result,) = validator.results(pd.DataFrame({subject: columns[subject]}), [expectation])
                examples = [value for value, _ in Counter(result.result["unexpected_list"]).most_common(5)]
                outside = result.result["unexpected_percent"]
                found.append(Drift(group, subject, expected, outside, examples, not result.success))
    return found


def _measures(documents: Sequence[Document], vocabulary: Vocabulary) -> dict[str, list[Any]]:
    tokens = [tokens for tokens, _ in vocabulary.split([document.text for document in documents])]
    return {
        _TYPES: [entity.type for document in documents for entity in document.entities or ()],
        "entities a document": [len(d.entities) for d in documents if d.entities is not None],
        "length in characters": [len(document.text) for document in documents],
        _UNKNOWN: [round(100 * int((own == UNKNOWN).sum()) / max(1, len(own)), 1) for own in tokens],
    }


def _expectations(training: dict[str, list[Any]]) -> Iterator[tuple[str, str, Any]]:
    for subject, values in training.items():
        if not values:
            continue
        if subject == _TYPES:
            kinds = sorted(set(values))
            among = expect.ExpectColumnValuesToBeInSet(column=subject, value_set=kinds, mostly=_MOSTLY_TYPES)
            yield subject, ", ".join(kinds), among
            continue
        low, high = pd.Series(values).quantile([0.02, 0.98])
        low, high = (0, max(_LEAST_UNKNOWN, high * _MARGIN)) if subject == _UNKNOWN else (low / _MARGIN, high * _MARGIN)
        between = expect.ExpectColumnValuesToBeBetween(column=subject, min_value=low, max_value=high, mostly=_MOSTLY)
        yield subject, f"{low:,.0f} to {high:,.0f}", between
