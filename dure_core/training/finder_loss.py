"""What the entity finder learns from marked windows, once their markers are taken out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dure_core.hardware import sent
from dure_core.model import linking
from dure_core.model.batch import ended
from dure_core.model.finder import LONGEST_MENTION
from dure_core.model.network import Network
from dure_core.model.vocabulary import Vocabulary
from dure_core.model.windows import Window


def teaches_finder(window: Window) -> bool:
    """Not if its entities have types that the labelled documents lack, and so follow another scheme."""
    return bool((window.types >= 0).all())


def finder_loss(network: Network, vocabulary: Vocabulary, windows: Sequence[Window], device: torch.device) -> Tensor:
    """The losses of spans, types and links, summed."""
    texts, spans, types, pairs, features, linked, count = [], [], [], [], [], [], 0
    for number, window in enumerate(windows):
        plain = window.tokens != vocabulary.marker
        before, whole = np.cumsum(plain), window.closes < len(plain)  # a window may end inside a mention
        edges = np.stack([before[window.opens[whole]], before[window.closes[whole]] - 1], 1)
        distinct, first, places = np.unique(edges, axis=0, return_index=True, return_inverse=True)
        members = np.zeros((len(distinct), len(window.entities)), bool)  # one span can name several entities
        members[places, window.owners[whole]] = True
        texts.append(text := window.tokens[plain])
        own, alike = linking.candidates([vocabulary.text(text[a : b + 1]).strip() for a, b in distinct], distinct)
        spans.append(np.insert(distinct, 0, number, 1))
        types.append(window.types[window.owners[whole][first]].astype(np.int64))
        pairs.append(count + own.T)
        features.append(alike)
        linked.append((members[own[0]] & members[own[1]]).any(1).astype(np.float32))
        count += len(distinct)
    findable = [own[own[:, 2] - own[:, 1] < LONGEST_MENTION] for own in spans]
    mentions, short, kinds, ends, spellings, same = (
        sent(np.concatenate(parts), device) for parts in (spans, findable, types, pairs, features, linked)
    )
    hidden, logits = network.find(ended(texts, device))
    row, start, last = short.T
    targets = torch.zeros_like(logits).index_put_((row, start, last - start), logits.new_ones(()))
    type_logits, identities = network.finder.describe(hidden, mentions.T)
    links = network.finder.links(identities, ends.T, spellings)
    return (
        functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
        + functional.cross_entropy(type_logits, kinds, reduction="sum")
        + functional.binary_cross_entropy_with_logits(links, same, reduction="sum")
    )
