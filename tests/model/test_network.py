import math

import pytest
import torch
from transformers import T5ForConditionalGeneration

from benchmarks.plain import plain_logits
from dure_core.model.batch import Batch, ended, pair_targets
from dure_core.model.layers import Dropout
from dure_core.model.losses import adaptive_threshold_loss, ranking_loss
from dure_core.model.pretrained import pretrained_network
from dure_core.model.vocabulary import PAD
from dure_core.model.windows import to_windows
from dure_core.settings import ModelSettings
from tests.samples import marked

CPU, SMALL = torch.device("cpu"), "google/flan-t5-small"
DOCUMENTS = [
    marked("[Ada Byron:PER] was born in [London:LOC].", ("Ada Byron", "born in", "London")),
    marked(
        "[Anna:PER] met [Bo:PER] in [Rome:LOC]. " + "They talked. " * 50 + "[Anna:PER] works in [Oslo:LOC].",
        ("Anna", "works in", "Oslo"),
        ("Oslo", "born in", "Bo"),
    ),
]


@pytest.fixture(scope="module")
def original():
    return T5ForConditionalGeneration.from_pretrained(SMALL, attn_implementation="eager").eval()


@pytest.fixture
def windows(vocabulary, schema):
    return to_windows(DOCUMENTS, vocabulary, schema, 512)


@pytest.mark.parametrize("head", ["light", "atlop"])
@torch.no_grad()
def test_the_classifier_equals_transformers_and_a_plain_loop(original, schema, windows, head):
    network = pretrained_network(ModelSettings(SMALL, head=head), schema, False).eval()
    logits, _ = network.classify(Batch.of(windows, CPU))
    torch.testing.assert_close(logits, plain_logits(original.encoder, network.classifier, windows), atol=1e-4, rtol=0)
    network.cast_for_inference(CPU)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(network.classify(Batch.of(windows, CPU))[0], logits, atol=0.1, rtol=0)


@torch.no_grad()
def test_the_generator_equals_transformers(original, schema, vocabulary):
    network = pretrained_network(ModelSettings(SMALL), schema, True).eval()
    prompts = ended([vocabulary.tokens(text) for text in ("Say hello.", "Describe the city of Rome briefly.")], CPU)
    texts = ended([vocabulary.tokens(text) for text in ("Hello there. " * 50, "It is old.")], CPU)
    logits = original(prompts, prompts != PAD, labels=texts).logits
    expected = (logits.log_softmax(-1).gather(2, texts[..., None])[..., 0] * (texts != PAD)).sum(1)
    torch.testing.assert_close(network.log_likelihood(prompts, texts), expected, atol=1e-3, rtol=1e-4)


def test_targets_line_up_with_pairs(windows):
    rows, relations = pair_targets(windows, 2, CPU).nonzero().T
    assert Batch.of(windows, CPU).pairs[:, rows].T.tolist() == [[0, 0, 1], [1, 0, 3], [1, 3, 1]]
    assert relations.tolist() == [0, 1, 0]


def test_the_adaptive_threshold_loss_is_equation_one():
    torch.manual_seed(0)
    logits, targets = torch.randn(20, 6, requires_grad=True), (torch.rand(20, 5) < 0.2).float()
    expected = 0.0
    for (threshold, *row), labels in zip(logits.exp().tolist(), targets.tolist(), strict=True):
        true = [value for value, label in zip(row, labels, strict=True) if label]
        expected -= sum(math.log(value / (sum(true) + threshold)) for value in true)
        expected -= math.log(threshold / (sum(row) - sum(true) + threshold))
    loss = adaptive_threshold_loss(logits, targets)
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-5) and logits.grad.isfinite().all()


def test_the_ranking_loss_is_a_hinge():
    assert ranking_loss(torch.tensor([-1.0, -3.0]), torch.tensor([-2.0, -2.0]), 0.3).item() == pytest.approx(1.3)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(100_001))
    assert (dropped == 0).float().mean() == pytest.approx(0.2, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
