"""Which mentions might be one entity, how alike they are spelled, and the entities that their links make."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FEATURES = 14
_NEIGHBOURS, _FAR = 64, 256
_WORD = re.compile(r"[^\W_]+")
_SCALE = 4.0  # these few inputs are the surest signs, and should be learnt first
_NAME, _FIRST, _LAST, _INITIALS, _INITIAL, _DIGITS, _LETTERS = range(7)
_WORDS, _TRIGRAMS = slice(7, 11), slice(11, 19)


def candidates(names: Sequence[str], spans: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """[2, pairs] earlier and later mentions, by the later, and their features. `spans` are tokens, in order.

    A mention meets those just before it and the last ones spelled like it, so pairs grow linearly with a text.
    """
    count = len(names)
    spellings = np.array([_spelling(name) for name in names], np.uint64).reshape(count, _TRIGRAMS.stop)
    numbers = np.arange(count)
    earlier = [numbers[:, None] - np.arange(1, min(count, _NEIGHBOURS + 1))]
    for column in (_NAME, _LAST):
        order, before = np.argsort(spellings[:, column], kind="stable"), np.full(count, -1)
        before[order[1:]] = np.where(np.diff(spellings[order, column]) == 0, order[:-1], -1)
        earlier.append(np.where(numbers - before > _NEIGHBOURS, before, -1)[:, None])
    grid = np.concatenate(earlier, 1)
    later, place = np.nonzero(grid >= 0)
    pairs = np.stack([grid[later, place], later])
    return pairs, _features(spellings[pairs[0]], spellings[later], spans[later, 0] - spans[pairs[0], 1])


def cluster(count: int, pairs: NDArray[np.int64], chances: NDArray[np.float32]) -> list[list[int]]:
    """Each mention in turn joins the entity whose mentions it most likely belongs with on average, if any."""
    owners, bounds = np.arange(count), np.searchsorted(pairs[1], np.arange(count + 1))
    for mention in np.unique(pairs[1, chances > 0.5]).tolist():
        own = slice(bounds[mention], bounds[mention + 1])
        entities, places = np.unique(owners[pairs[0, own]], return_inverse=True)
        means = np.bincount(places, chances[own]) / np.bincount(places)
        if means.max() > 0.5:
            owners[mention] = entities[means.argmax()]
    members = defaultdict(list)
    for mention, owner in enumerate(owners.tolist()):
        members[owner].append(mention)
    return list(members.values())


def _features(a: NDArray[np.uint64], b: NDArray[np.uint64], gaps: NDArray[np.integer]) -> NDArray[np.float32]:
    def shares(part: slice) -> list[NDArray[np.float64]]:
        common = np.bitwise_count(a[:, part] & b[:, part]).sum(1)
        return [common / np.bitwise_count(side[:, part]).sum(1).clip(min=1) for side in (a, b)]

    same = (a == b).T
    initials = (a[:, _INITIALS] == b[:, _NAME]) | (b[:, _INITIALS] == a[:, _NAME])
    shortened = same[_INITIAL] & (a[:, _LETTERS] & b[:, _LETTERS] == b[:, _LETTERS])
    follows = (gaps > 0) & (gaps <= 2)
    columns = [
        *same[[_NAME, _FIRST, _LAST, _DIGITS]],
        *shares(_WORDS),
        *shares(_TRIGRAMS),
        initials,
        shortened,
        follows,
        follows & shortened,
        gaps <= 0,
        np.log1p(gaps.clip(0, _FAR)) / np.log1p(_FAR),
    ]
    return _SCALE * np.stack(columns, 1).astype(np.float32)


@lru_cache(maxsize=65_536)
def _spelling(name: str) -> tuple[int, ...]:
    """Hashes of a name's parts, and its letters, words and trigrams as sets of bits."""
    words = _WORD.findall(name.casefold()) or [name]
    whole = "".join(words)
    initials = "".join(word[0] for word in _WORD.findall(name) if len(word) > 3 or not word.islower()).casefold()
    parts = whole, words[0], words[-1], initials, whole[:1], "".join(filter(str.isdigit, whole))
    trigrams = (f" {whole} "[n : n + 3] for n in range(len(whole)))
    return *map(_hash, parts), *_bits(whole, 1), *_bits(words, 4), *_bits(trigrams, 8)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _bits(members: Iterable[str], size: int) -> list[int]:
    bits = sum({1 << _hash(member) % (64 * size) for member in members})
    return [bits >> 64 * n & 2**64 - 1 for n in range(size)]
