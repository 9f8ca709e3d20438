"""A model's F1 on labelled documents as they are, as ordinary prose, and joined into long ones.

python -m benchmarks.variations MODEL CORPUS
"""

import argparse
import re
from dataclasses import replace

import numpy as np

from benchmarks.inputs import joined
from dure_core import Document, Extractor, Mention, read_documents
from dure_core.documents.corpus import in_blocks
from dure_core.evaluation.metrics import evaluate

_NEEDLESS = r"( )(?=[,.;:!?%)\]]|'s\b|n't\b|' )|(?<=[(\[$])( )|( )[-/\u2013]( )", '"( )[^"]+?( )"'


def detokenised(document: Document) -> Document:
    """Without the spaces that DocRED's tokens put around punctuation."""
    kept = np.ones(len(document.text), bool)
    for found in (found for pattern in _NEEDLESS for found in re.finditer(pattern, document.text)):
        kept[[start for start, _ in found.regs[1:] if start >= 0]] = False
    at = np.insert(np.cumsum(kept), 0, 0).tolist()
    entities = [replace(e, mentions=[Mention(at[m.start], at[m.end]) for m in e.mentions]) for e in document.entities]
    relations = [replace(r, evidence=None) for r in document.relations]
    return Document(document.id, "".join(np.array(list(document.text))[kept]), entities, relations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    options = parser.parse_args()
    extractor, documents = Extractor.load(options.model), list(read_documents(options.corpus))
    variations = {
        "as given": documents,
        "detokenised": list(map(detokenised, documents)),
        "joined by blank lines, 50 at a time": [joined(block, "\n\n") for block in in_blocks(documents, 50)],
        "joined by spaces, 50 at a time": [joined(block, " ") for block in in_blocks(documents, 50)],
    }
    for name, gold in variations.items():
        raw = [Document(document.id, document.text) for document in gold]
        given, found = (evaluate(zip(gold, extractor.stream(inputs), strict=True)) for inputs in (gold, raw))
        print(
            f"{name}: F1 {100 * given['f1']:.1f}; from raw text {100 * found['f1']:.1f}, "
            f"mentions {100 * found['mention_f1']:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
