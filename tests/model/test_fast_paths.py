"""Each fast path of the encoder against the plain one."""

import logging

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._dynamo.testing import CompileCounterWithBackend

from dure_core.hardware import uses_bf16
from dure_core.model import frozen, fusing
from dure_core.model.batch import ended
from dure_core.model.frozen import Int8Linear
from dure_core.model.packing import Packing
from dure_core.model.pretrained import pretrained_network
from dure_core.model.vocabulary import PAD
from dure_core.settings import ModelSettings

CPU = torch.device("cpu")
TEXTS = ["Ada Byron was born in London.", "Rome is old, they say. " * 20, "Oslo lies in Norway, by the sea. " * 3]
with_int8 = pytest.mark.skipif(not uses_bf16(CPU), reason="this CPU has no bf16")


def read(network, tokens):
    return network.read_prompts(tokens).states[tokens != PAD]


def as_on_a_gpu(patch):
    patch.setattr(Packing, "of", lambda padding: Packing(padding.shape, [(slice(None), padding.shape[1])], None))


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.fixture(scope="module")
def tiny(backbone, schema):
    return pretrained_network(ModelSettings(str(backbone)), schema, False).eval()


@given(st.lists(st.integers(0, 300), min_size=1, max_size=8))
@torch.no_grad()
def test_packed_rows_equal_padded_ones(tiny, lengths):
    tokens = ended([[3 + (row + n) % 99 for n in range(length)] for row, length in enumerate(lengths)], CPU)
    packed = read(tiny, tokens)
    with pytest.MonkeyPatch.context() as patch:
        as_on_a_gpu(patch)
        torch.testing.assert_close(packed, read(tiny, tokens), atol=1e-4, rtol=0)


@with_int8
@torch.no_grad()
def test_eight_bits_stay_close_to_fp32_whatever_the_batch(vocabulary, schema, monkeypatch):
    monkeypatch.setattr(frozen, "NARROWEST", 256)
    network = pretrained_network(ModelSettings("google/flan-t5-small"), schema, False).eval()
    texts = list(map(vocabulary.tokens, TEXTS))
    exact = read(network, ended(texts, CPU))
    network.cast_for_inference(CPU, int8=True)
    with torch.autocast("cpu", torch.bfloat16):
        together, apart = read(network, ended(texts, CPU)), [read(network, ended([text], CPU)) for text in texts]
    assert isinstance(network.encoder.layers[0].qkv, Int8Linear) and distance(together, exact) < 0.04
    assert distance(torch.cat(apart), together) < 1e-3


@with_int8
def test_eight_bits_survive_outliers_and_zeros():
    torch.manual_seed(0)
    weight, states = torch.randn(256, 256), torch.randn(9, 256)
    states[:, 7], weight[:, 7], states[0] = 40, 0, 0
    found = Int8Linear(weight)(states).float()
    assert distance(found, states @ weight.T) < 0.03 and not found[0].abs().max() > 1e-10


@pytest.fixture
def compiled(backbone, schema, monkeypatch):
    as_on_a_gpu(monkeypatch)
    torch.compiler.reset()
    fusing._compiled.cache_clear()
    torch.manual_seed(0)
    network = pretrained_network(ModelSettings(str(backbone)), schema, False)
    fusing.fuse(network.encoder)
    return network


def test_one_compiled_graph_serves_every_layer_and_shape(tiny, compiled, caplog, monkeypatch):
    monkeypatch.setattr(torch._dynamo.config, "error_on_recompile", True)
    with torch.compiler.set_stance(force_backend=(counter := CompileCounterWithBackend("aot_eager"))):
        for rows, length in ((3, 20), (5, 70), (2, 130)):
            tokens = ended([range(3 + row, length) for row in range(rows)], CPU)
            sides = [read(network, tokens) for network in (compiled, tiny)]
            gradients = [
                torch.autograd.grad(states[:, 0].sum(), network.encoder.layers[0].qkv.weight)
                for states, network in zip(sides, (compiled, tiny), strict=True)
            ]
            torch.testing.assert_close(*sides, atol=1e-4, rtol=1e-4)
            torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    assert counter.frame_count and "cannot be compiled" not in caplog.text


@torch.no_grad()
def test_without_a_compiler_the_encoder_runs_as_it_is(tiny, compiled, caplog):
    def lacking(graph, inputs):
        raise OSError("no compiler")

    tokens = ended([range(3, 20), range(5, 9)], CPU)
    with torch.compiler.set_stance(force_backend=lacking), caplog.at_level(logging.WARNING):
        torch.testing.assert_close(read(compiled, tokens), read(tiny, tokens))
    assert caplog.text.count("cannot be compiled") == 1
