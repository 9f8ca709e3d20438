import torch
from transformers import T5ForConditionalGeneration

from dure_core.evaluation.calibration import Calibration
from dure_core.model.batch import ended
from dure_core.model.pretrained import pretrained_network
from dure_core.model.prompts import Prompts
from dure_core.model.sampler import draw_top_p, sample
from dure_core.model.saved import Model
from dure_core.model.vocabulary import PAD
from dure_core.settings import ModelSettings, SamplingSettings


def test_draws_follow_the_top_p_distribution():
    probabilities, count = torch.tensor([0.06, 0.4, 0.0, 0.25, 0.03, 0.16, 0.1]), 40_000
    drawn = draw_top_p(probabilities.repeat(count, 1), 0.9, torch.Generator().manual_seed(0)).bincount(minlength=7)
    inside = [1, 3, 5, 6]
    expected = count * probabilities[inside] / probabilities[inside].sum()
    assert drawn[inside].sum() == count
    assert ((drawn[inside] - expected) ** 2 / expected).sum() < 16.3  # chi-squared, 3 degrees, p = 0.001


def test_cached_decoding_equals_transformers_and_each_prompt_has_its_temperature(vocabulary, schema):
    name, cpu = "google/flan-t5-small", torch.device("cpu")
    network = pretrained_network(ModelSettings(name), schema, True).eval()
    model = Model(network, vocabulary, schema, Calibration(), Calibration(), Prompts(vocabulary, schema), cpu, False)
    texts = ["Translate to German: Good morning, my dear friends.", "Is water wet?", "Write a long story about a dog."]
    prompts = [vocabulary.tokens(text) for text in texts]
    settings = SamplingSettings(samples=2, max_tokens=48)
    *cold, hot = sample(model, [*prompts, prompts[2]], [1e-4, 1e-4, 1e-4, 1.5], settings, seed=0)
    inputs = ended(prompts, cpu)
    greedy = T5ForConditionalGeneration.from_pretrained(name).generate(
        inputs, attention_mask=inputs != PAD, max_new_tokens=48, suppress_tokens=vocabulary.unwritable
    )
    assert cold == [[row[row != PAD].tolist()] * 2 for row in greedy]
    assert len(cold[2][0]) > 32 and hot[0] != hot[1]
