"""The model card."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dure_core.documents.schema import Schema
from dure_core.evaluation.metrics import shown
from dure_core.model.adjustment import Rule
from dure_core.settings import Settings


def model_card(report: dict[str, Any], settings: Settings, schema: Schema, window: int, rules: Sequence[Rule]) -> str:
    dev, data = report["rounds"][report["chosen"]]["dev"], report["data"]
    splits = {"dev": dev} | ({"test": report["test"]} if report["test"] else {})
    splits |= {f"{name}, from raw text": scores["raw"] for name, scores in splits.items() if "raw" in scores}
    finds = ", which it finds itself unless they are given" if settings.model.finder else ", which must be given"
    keys = "precision", "recall", "f1", "ign_f1", "lt_f1"
    overall = [[name, *_shares(shown(scores), *keys)] for name, scores in splits.items()]
    relations = [
        [_text(schema.name_of(kind)), own["gold"], *_shares(own, "precision", "recall", "f1")]
        for kind, own in dev["per_relation"].items()
    ]
    implied = "\n".join(f"- {_text(rule.described(schema))}" for rule in rules) or "None."
    return f"""# DuRE relation extractor

It finds {len(schema.relations)} relation types between the entities of a document{finds}.
It was fine-tuned from {_text(settings.model.backbone)}, whose licence applies to it, and is round {report["chosen"]}
of dual self-training (round 0 is training on the labelled documents alone). `settings.json` has every setting.

```python
from dure_core import Extractor, read_documents

documents = Extractor.load("path/to/this/folder").extract(read_documents("corpus.jsonl"))
```

## Data

{_table(["Split", "Documents"], data["documents"].items())}

{_table(["Corpus", "Fingerprint"], data["fingerprints"].items())}

## Scores

Dev chose the round, the rules, the thresholds and the calibration, so its scores are optimistic.

{_table(["Split", "Precision", "Recall", "F1", "Ign F1", "Long-tail F1"], overall)}

{_table(["Relation", "Dev triples", "Precision", "Recall", "F1"], relations)}

## Rules

{implied}

## Limits

- Entities more than {window // 2} tokens apart may not be paired.
- Scores are calibrated for documents like the dev set.
- A generator, where there is one, invents facts and can repeat its training documents.
"""


def _shares(scores: dict[str, float], *keys: str) -> list[str]:
    return [f"{100 * scores[key]:.2f}" if key in scores else "-" for key in keys]


def _text(value: str) -> str:
    """A user's words, escaped for Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&!#~])", r"\\\1", " ".join(value.split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))
