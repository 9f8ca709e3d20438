"""Tiny encoders of other families, with their real tokenizers."""

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from dure_core import DureError, Extractor
from dure_core.model.batch import Batch
from dure_core.model.pretrained import longest_window, pretrained_network, pretrained_vocabularies, suited
from dure_core.model.saved import Model
from dure_core.model.windows import to_windows
from dure_core.selftrain import corpora, fitting, tokenising
from dure_core.selftrain.pseudo_text import write_samples
from dure_core.selftrain.requests import Request
from dure_core.selftrain.writers import writer_of
from dure_core.settings import ModelSettings, Settings
from tests.samples import easy, marked, named_triples

BERT, ROBERTA, XLM = "google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"


def tiny(folder, family, name):
    (tokenizer := AutoTokenizer.from_pretrained(name)).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    ids = {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("pad", "bos", "eos", "cls", "sep")}
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, vocab_size=len(tokenizer), max_position_embeddings=130, **sizes, **ids)
    AutoModel.from_config(config).save_pretrained(folder)
    return tokenizer


@pytest.mark.parametrize(
    ("family", "name"), [("bert", BERT), ("roberta", ROBERTA), ("xlm-roberta", XLM), ("modernbert", ROBERTA)]
)
@torch.no_grad()
def test_an_encoder_reads_as_transformers_does(tmp_path, schema, family, name):
    tokenizer, settings = tiny(tmp_path, family, name), ModelSettings(str(tmp_path))
    network, (vocabulary,) = pretrained_network(settings, schema, False).eval(), pretrained_vocabularies(tmp_path)
    long = marked("[Ada:PER] </s> [SEP] * left [Rome:LOC]. " * 30)
    windows = to_windows([marked("[Ada:PER] left [Rome:LOC]"), long], vocabulary, schema, longest_window(settings))
    assert all((w.tokens == vocabulary.marker).sum() <= 2 * len(w.opens) + 1 and w.tokens.min() > 2 for w in windows)
    network.hub.marker.weight.zero_()
    batch = Batch.of(windows, torch.device("cpu"))
    states, attention = network.hub(batch.tokens, batch.opens)
    original = AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    expected = original(**tokenizer(" * Ada * left * Rome *", return_tensors="pt"), output_attentions=True)
    length = len(windows[0].tokens) + 1
    torch.testing.assert_close(states[0, :length], expected.last_hidden_state[0, 1:], atol=1e-4, rtol=0)
    torch.testing.assert_close(attention[0, :, 0, :length], expected.attentions[-1][0, :, 1, 1:], atol=1e-5, rtol=0)
    chinese = "北京是中国的首都。"
    assert name != XLM or not next(vocabulary.split([chinese])).is_unreadable(chinese)


def test_bert_learns_beside_a_separate_generator(tmp_path, trained, quick, backbone):
    tiny(tmp_path, "bert", BERT)
    changes = quick | {"backbone": tmp_path, "encoder_learning_rate": 0.003, "epochs": 20}
    assert not suited(Settings.of("cpu", changes)).training.generator
    store, settings = trained.store, suited(Settings.of("cpu", changes | {"generator_backbone": backbone}))
    lexicon = tokenising.lexicon(store, settings.model, trained.split / corpora.SCHEMA)
    labelled = tokenising.labelled_windows(store, lexicon, trained.split / corpora.TRAIN, settings.model)
    model = fitting.train(store, fitting.base_job(store, lexicon, labelled, settings), trained.dev)
    gold = list(easy(10, 7))
    found = Extractor.load(model).extract(document.text for document in gold)
    assert list(map(named_triples, found)) == list(map(named_triples, gold))
    request = Request("Anna", "works in", "Rome", 0.01)
    loaded = Model.load(model, generator=True)
    ((best, *_),) = write_samples(writer_of(loaded), loaded, [request], settings.sampling, 0)
    assert [entity.type for entity in best.document.entities] == ["unknown"] * 2 and " in " in best.document.text


def test_a_model_that_only_looks_back_is_refused(schema):
    with pytest.raises(DureError, match="not a text encoder"):
        pretrained_network(ModelSettings("distilbert/distilgpt2"), schema, False)
