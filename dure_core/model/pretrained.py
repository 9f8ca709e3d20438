"""Flan-T5 from Hugging Face, converted to DuRE's network and vocabulary."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dure_core.errors import DureError
from dure_core.model.classifier import Classifier
from dure_core.model.layers import Shape
from dure_core.model.network import Architecture, Network
from dure_core.model.vocabulary import Vocabulary


def from_hub(kind: str, name: str | Path, **options: Any) -> Any:
    """Call `from_pretrained` of a Transformers class. Transformers is imported late: it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise DureError(
            f"The pretrained model {name} cannot be loaded. Name a model on the Hugging Face Hub, which "
            f"needs a network the first time, or a folder that holds one.\n{error}"
        ) from None


def pretrained_vocabulary(backbone: str | Path) -> Vocabulary:
    pretrained_shape(backbone)
    return Vocabulary.from_t5(from_hub("AutoTokenizer", backbone).backend_tokenizer)


def pretrained_network(backbone: str | Path, head: str, relation_count: int, window: int, generator: bool) -> Network:
    """A network with the backbone's weights and a new classifier."""
    shape = pretrained_shape(backbone)
    original = from_hub("T5ForConditionalGeneration", backbone, dtype=torch.float32, use_safetensors=True)
    with torch.device("meta"):
        network = Network(Architecture(shape, head, relation_count, window, generator))
    classifier = Classifier(head, shape.width, relation_count)
    weights = dict(_renamed(original.state_dict(), shape)) | classifier.state_dict(prefix="classifier.")
    network.load_state_dict({name: weights[name].clone() for name in network.state_dict()}, assign=True)
    return network


def pretrained_shape(backbone: str | Path) -> Shape:
    c = from_hub("AutoConfig", backbone)
    if c.model_type != "t5" or c.feed_forward_proj != "gated-gelu":
        raise DureError(f"The backbone {backbone} is not a Flan-T5 or T5 v1.1 model.")
    return Shape(
        c.vocab_size,
        c.d_model,
        c.num_heads,
        c.d_kv,
        c.d_ff,
        c.num_layers,
        c.num_decoder_layers,
        c.relative_attention_num_buckets,
        c.relative_attention_max_distance,
        c.layer_norm_epsilon,
    )


def _renamed(weights: dict[str, Tensor], shape: Shape) -> Iterator[tuple[str, Tensor]]:
    def joined(*names: str) -> Tensor:
        return torch.cat([weights[f"{name}.weight"] for name in names])

    yield "embedding.weight", joined("shared")
    yield "decoder.output.weight", joined("lm_head")
    for stack, layers in (("encoder", shape.encoder_layers), ("decoder", shape.decoder_layers)):
        yield f"{stack}.norm.weight", joined(f"{stack}.final_layer_norm")
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
        yield f"{stack}.position_bias.table.weight", joined(bias)
        last = 1 if stack == "encoder" else 2
        parts = {
            "norm": ["0.layer_norm"],
            "qkv": [f"0.SelfAttention.{part}" for part in "qkv"],
            "attention.out": ["0.SelfAttention.o"],
            "feed_forward.norm": [f"{last}.layer_norm"],
            "feed_forward.gate": [f"{last}.DenseReluDense.wi_0"],
            "feed_forward.up": [f"{last}.DenseReluDense.wi_1"],
            "feed_forward.down": [f"{last}.DenseReluDense.wo"],
        }
        if stack == "decoder":
            parts |= {
                "cross_norm": ["1.layer_norm"],
                "cross_q": ["1.EncDecAttention.q"],
                "cross_kv": [f"1.EncDecAttention.{part}" for part in "kv"],
                "cross_attention.out": ["1.EncDecAttention.o"],
            }
        for n in range(layers):
            for ours, theirs in parts.items():
                names = (f"{stack}.block.{n}.layer.{name}" for name in theirs)
                yield f"{stack}.layers.{n}.{ours}.weight", joined(*names)
