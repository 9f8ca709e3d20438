import numpy as np

from dure_core.model import finding, linking
from dure_core.model.vocabulary import Tokenised


def spans(count):
    return np.arange(count)[:, None] * 3 + [0, 1]


def test_a_mention_meets_its_neighbours_and_its_last_namesake_however_far():
    names = ["Ada Byron", *map(str, range(500)), "ADA BYRON", "Byron"]
    pairs, features = linking.candidates(names, spans(len(names)))
    assert {(0, 501), (501, 502)} <= set(map(tuple, pairs.T.tolist())) and len(features) < 66 * len(names)


def test_one_doubtful_link_does_not_join_two_entities():
    pairs, _ = linking.candidates(list("abcd"), spans(4))
    chances = {(0, 1): 0.9, (0, 2): 0.6, (2, 3): 0.9}
    linked = np.array([chances.get(tuple(pair), 0.1) for pair in pairs.T.tolist()])
    assert linking.cluster(4, pairs, linked) == [[0, 1], [2, 3]]


def test_mentions_nest_only_when_both_are_sure():
    text, tokens = "Bank of Rome", Tokenised(np.arange(3), np.array([[0, 4], [4, 7], [7, 12]]))
    kept = finding._compatible([[0, 2, 5.0], [2, 2, 3.0], [0, 0, 0.5]], text, tokens)
    assert [text[m.start : m.end] for m in kept.values()] == ["Bank of Rome", "Rome"]
