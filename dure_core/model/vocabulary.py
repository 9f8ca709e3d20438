"""Text to tokens and back, such that no text can produce a marker or a control token."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dure_core.errors import DureError
from dure_core.files import read_json, write_json

Ints = NDArray[np.int32]
PAD, END, UNKNOWN = 0, 1, 2
HUB_MARKER, HUB_FIRST = 3, 4
"""Another encoder's tokens are numbered from `HUB_FIRST`, so that the control tokens are always T5's."""
FILES = T5_FILE, HUB_FILE = "tokenizer.json", "encoder-tokenizer.json"
_SPACE = "\u2581"
_MARKER = _SPACE + "*"
# Text is split at white space before pieces are matched, so a piece that starts with it never matches.
_RESERVED = " "
_PUNCTUATION = r"['\u2019]s\b|(?![.,]\w)[\p{P}\p{S}]"
_LOOSE = re.compile(r"(?<=[-/(\[\u2013]) ")


class Tokenised(NamedTuple):
    tokens: Ints
    spans: Ints  # [tokens, 2] in characters

    def is_unreadable(self, text: str) -> bool:
        """Whether most of the text's letters became unknown tokens."""
        unknown = "".join(text[start:end] for start, end in self.spans[self.tokens == UNKNOWN].tolist())
        lost = sum(map(str.isalpha, unknown))
        return lost > 0 and 2 * lost > sum(map(str.isalpha, text))


class T5Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.marker: int = tokenizer.token_to_id(_RESERVED + _MARKER)
        self._space: int = tokenizer.token_to_id(_SPACE)
        self._pieces: list[str] = [tokenizer.id_to_token(n) for n in range(tokenizer.get_vocab_size())]
        self._punctuation = np.array([p[0] != _SPACE and not p[0].isalnum() for p in self._pieces])
        self._punctuation[UNKNOWN] = False

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> Self:
        """Reserve the control tokens and the marker, so that `</s>` or `*` in a text is spelled out."""
        spec = json.loads(tokenizer.to_str())
        pieces = spec["model"]["vocab"]
        if spec["model"]["type"] != "Unigram" or _MARKER not in (piece for piece, _ in pieces):
            raise DureError("The backbone's tokenizer is not T5's.")
        reserved = {token["content"] for token in spec["added_tokens"]} | {_MARKER}
        spec["model"]["vocab"] = [[_RESERVED * (piece in reserved) + piece, score] for piece, score in pieces]
        return cls(_by_words(spec))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Tokenizer.from_file(str(folder / T5_FILE)))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / T5_FILE), pretty=False)

    @cached_property
    def unwritable(self) -> list[int]:
        """The tokens that a generator must not write: all reserved ones but the marker and the end."""
        reserved = [n for n, piece in enumerate(self._pieces) if piece.startswith(_RESERVED)]
        return [n for n in reserved if n not in (self.marker, END)]

    def __len__(self) -> int:
        return len(self._pieces)

    def split(self, texts: Sequence[str]) -> Iterator[Tokenised]:
        readable = [text if text.isascii() else text.translate(self._plain_letters) for text in texts]
        for tokens, spans in _encoded(self._tokenizer, readable):
            # A space before punctuation is a token of its own, and says nothing.
            keep = np.ones(len(tokens), bool)
            keep[:-1] = (tokens[:-1] != self._space) | ~self._punctuation[tokens[1:]]
            yield Tokenised(tokens[keep], spans[keep])

    def tokens(self, text: str) -> list[int]:
        """The tokens that a generator could write for a text."""
        return [token for token in next(self.split([text])).tokens.tolist() if token != UNKNOWN]

    def text(self, tokens: Iterable[int]) -> str:
        """The tokens as text, with the space that precedes the first word."""
        pieces = (self._pieces[token].removeprefix(_RESERVED) for token in tokens)
        return _LOOSE.sub("", "".join(pieces).replace(_SPACE, " "))

    @cached_property
    def _plain_letters(self) -> dict[int, str]:
        """Accented letters that the vocabulary lacks, each with its base letter. Offsets do not move."""
        letters = map(chr, chain(range(0xC0, 0x250), range(0x1E00, 0x1F00)))
        bases = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters}
        bases |= dict(zip("øØłŁđĐ\u0131", "oOlLdDi", strict=True))
        return {ord(c): base for c, base in bases.items() if self._tokenizer.token_to_id(c) is None}


class HubVocabulary:
    """Of any other encoder."""

    marker = HUB_MARKER

    def __init__(self, tokenizer: Tokenizer, unknown: int | None) -> None:
        self._tokenizer, self._unknown = tokenizer, unknown

    @classmethod
    def of(cls, tokenizer: Tokenizer, unknown: int | None) -> Self:
        return cls(_by_words(json.loads(tokenizer.to_str())), unknown)

    @classmethod
    def load(cls, folder: Path) -> Self:
        record = read_json(folder / HUB_FILE)
        return cls(Tokenizer.from_str(record["tokenizer"]), record["unknown"])

    def save(self, folder: Path) -> None:
        write_json(folder / HUB_FILE, {"unknown": self._unknown, "tokenizer": self._tokenizer.to_str()})

    def split(self, texts: Sequence[str]) -> Iterator[Tokenised]:
        for tokens, spans in _encoded(self._tokenizer, texts):
            yield Tokenised(np.where(tokens == self._unknown, UNKNOWN, tokens + HUB_FIRST), spans)

    def text(self, tokens: Iterable[int]) -> str:
        return str(self._tokenizer.decode([int(token) - HUB_FIRST for token in tokens if token >= HUB_FIRST]))


Vocabulary = T5Vocabulary | HubVocabulary


def load_vocabulary(folder: Path) -> Vocabulary:
    """The classifier's."""
    return (HubVocabulary if (folder / HUB_FILE).exists() else T5Vocabulary).load(folder)


def _by_words(spec: dict[str, Any]) -> Tokenizer:
    """A tokenizer for which each word and each punctuation mark stands alone, as if spaces surrounded it.

    So "( 1990 - 95 )" and "(1990-95)" are the same tokens, and no token runs from a name into a bracket.
    """
    own = spec["pre_tokenizer"]
    steps = [] if own is None else own["pretokenizers"] if own["type"] == "Sequence" else [own]
    spaced = {"ByteLevel": {"add_prefix_space": True}, "Metaspace": {"prepend_scheme": "always"}}
    words = [
        {"type": "WhitespaceSplit"},
        {"type": "Split", "pattern": {"Regex": _PUNCTUATION}, "behavior": "Isolated", "invert": False},
        *(step | spaced.get(step["type"], {}) for step in steps if step["type"] != "WhitespaceSplit"),
    ]
    bare: dict[str, Any] = {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
    return Tokenizer.from_str(json.dumps(spec | bare | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": words}}))


def _encoded(tokenizer: Tokenizer, texts: Sequence[str]) -> Iterator[Tokenised]:
    for encoding in tokenizer.encode_batch(texts, add_special_tokens=False):
        spans = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
        yield Tokenised(np.array(encoding.ids, np.int32), spans)
