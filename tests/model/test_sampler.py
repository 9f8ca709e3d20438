import pytest
import torch
from scipy.stats import chi2
from transformers import T5ForConditionalGeneration, TopPLogitsWarper

from dure_core.evaluation.calibration import Calibration
from dure_core.model.batch import ended
from dure_core.model.pretrained import pretrained_network
from dure_core.model.prompts import Prompts
from dure_core.model.sampler import draw_top_p, sample
from dure_core.model.saved import Model
from dure_core.model.vocabulary import PAD
from dure_core.settings import ModelSettings, SamplingSettings

CPU, SMALL = torch.device("cpu"), "google/flan-t5-small"


@pytest.fixture(scope="module")
def small(vocabulary, schema):
    network = pretrained_network(ModelSettings(SMALL), schema, True).eval()
    return Model(network, vocabulary, schema, Calibration(), Calibration(), Prompts(vocabulary, schema), CPU, False)


@pytest.fixture(scope="module")
def original():
    return T5ForConditionalGeneration.from_pretrained(SMALL)


def test_draws_follow_the_top_p_distribution():
    probabilities, count = torch.tensor([0.06, 0.4, 0.0, 0.25, 0.03, 0.16, 0.1]), 40_000
    drawn = draw_top_p(probabilities.repeat(count, 1), 0.9, torch.Generator().manual_seed(0)).bincount(minlength=7)
    inside = [1, 3, 5, 6]
    expected = count * probabilities[inside] / probabilities[inside].sum()
    assert drawn[inside].sum() == count
    assert ((drawn[inside] - expected) ** 2 / expected).sum() < 16.3  # chi-squared, 3 degrees, p = 0.001


@torch.no_grad()
def test_samples_follow_transformers_top_p_at_each_prompts_temperature(small, original):
    prompt, count = small.prompts.vocabulary.tokens("Write a sentence about the sea."), 256
    heats = [0.6, 0.9] * 4
    groups = sample(small, [prompt] * len(heats), heats, SamplingSettings(count, max_tokens=1), seed=0)
    logits = original(ended([prompt], CPU)[:, : len(prompt) + 1], decoder_input_ids=torch.tensor([[PAD]])).logits[0]
    logits = logits[:, : len(small.prompts.vocabulary)].index_fill(
        1, torch.tensor(small.prompts.vocabulary.unwritable), -torch.inf
    )
    for first, heat in enumerate(heats[:2]):
        chances = TopPLogitsWarper(0.9)(None, logits / heat).softmax(1)[0]
        drawn = torch.tensor(groups[first::2]).flatten()
        assert (chances[drawn] > 0).all()
        expected, seen = len(drawn) * chances, drawn.bincount(minlength=len(chances))
        likely = expected >= 10
        deviations = ((seen - expected) ** 2 / expected)[likely].sum()
        assert likely.sum() >= 3 and deviations < chi2.ppf(0.999, int(likely.sum()))


def test_cached_decoding_equals_transformers_and_each_prompt_has_its_temperature(small, original, vocabulary):
    texts = ["Translate to German: Good morning, my dear friends.", "Is water wet?", "Write a long story about a dog."]
    prompts = [vocabulary.tokens(text) for text in texts]
    settings = SamplingSettings(samples=2, max_tokens=48)
    *cold, hot = sample(small, [*prompts, prompts[2]], [1e-4, 1e-4, 1e-4, 1.5], settings, seed=0)
    inputs = ended(prompts, CPU)
    greedy = original.generate(
        inputs, attention_mask=inputs != PAD, max_new_tokens=48, suppress_tokens=vocabulary.unwritable
    )
    assert cold == [[row[row != PAD].tolist()] * 2 for row in greedy]
    assert len(cold[2][0]) > 32 and hot[0] != hot[1]
