"""Text to tokens and back, such that no text can produce a marker or a control token."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from dure_core.errors import DureError

Ints = NDArray[np.int32]
PAD, END, UNKNOWN = 0, 1, 2
FILE = "tokenizer.json"
_SPACE = "\u2581"
_MARKER = _SPACE + "*"
# Text is split at white space before pieces are matched, so a piece that starts with it never matches.
_RESERVED = " "


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.marker: int = tokenizer.token_to_id(_RESERVED + _MARKER)
        self._space: int = tokenizer.token_to_id(_SPACE)
        self._pieces: list[str] = [tokenizer.id_to_token(n) for n in range(tokenizer.get_vocab_size())]
        self._punctuation = np.array([p[0] != _SPACE and not p[0].isalnum() for p in self._pieces])
        self._punctuation[UNKNOWN] = False

    @classmethod
    def from_t5(cls, tokenizer: Tokenizer) -> Self:
        """Reserve the control tokens and the marker, so that `</s>` or `*` in a text is spelled out."""
        spec = json.loads(tokenizer.to_str())
        pieces = spec["model"]["vocab"]
        if spec["model"]["type"] != "Unigram" or _MARKER not in (piece for piece, _ in pieces):
            raise DureError("The backbone's tokenizer is not T5's.")
        reserved = {token["content"] for token in spec["added_tokens"]} | {_MARKER}
        spec["model"]["vocab"] = [[_RESERVED * (piece in reserved) + piece, score] for piece, score in pieces]
        spec.update(added_tokens=[], post_processor=None, truncation=None, padding=None)
        return cls(Tokenizer.from_str(json.dumps(spec)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Tokenizer.from_file(str(folder / FILE)))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / FILE), pretty=False)

    @cached_property
    def unwritable(self) -> list[int]:
        """The tokens that a generator must not write: all reserved ones but the marker and the end."""
        reserved = [n for n, piece in enumerate(self._pieces) if piece.startswith(_RESERVED)]
        return [n for n in reserved if n not in (self.marker, END)]

    def __len__(self) -> int:
        return len(self._pieces)

    def split(self, texts: Sequence[str]) -> Iterator[tuple[Ints, Ints]]:
        """For each text, its tokens and their [tokens, 2] character spans."""
        readable = [text if text.isascii() else text.translate(self._plain_letters) for text in texts]
        for encoding in self._tokenizer.encode_batch(readable, add_special_tokens=False):
            tokens = np.array(encoding.ids, np.int32)
            spans = np.fromiter(chain.from_iterable(encoding.offsets), np.int32).reshape(-1, 2)
            # Without the space before punctuation, "London ," reads like "London," and is shorter.
            keep = np.ones(len(tokens), bool)
            keep[:-1] = (tokens[:-1] != self._space) | ~self._punctuation[tokens[1:]]
            yield tokens[keep], spans[keep]

    def tokens(self, text: str) -> list[int]:
        """The tokens that a generator could write for a text."""
        return [token for token in next(self.split([text]))[0].tolist() if token != UNKNOWN]

    def text(self, tokens: Iterable[int]) -> str:
        """The tokens as text, with the space that precedes the first word."""
        return "".join(self._pieces[token].removeprefix(_RESERVED) for token in tokens).replace(_SPACE, " ")

    @cached_property
    def _plain_letters(self) -> dict[int, str]:
        """Accented letters that the vocabulary lacks, each with its base letter. Offsets do not move."""
        letters = map(chr, chain(range(0xC0, 0x250), range(0x1E00, 0x1F00)))
        bases = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters}
        bases |= dict(zip("øØłŁđĐ\u0131", "oOlLdDi", strict=True))
        return {ord(c): base for c, base in bases.items() if self._tokenizer.token_to_id(c) is None}
