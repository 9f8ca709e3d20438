"""Models from Hugging Face, converted to DuRE's network and vocabulary."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dure_core.documents.schema import Schema
from dure_core.errors import DureError
from dure_core.model.hub_encoder import HubShape, encoder_of
from dure_core.model.layers import Shape
from dure_core.model.network import HEADS, Architecture, Network
from dure_core.model.vocabulary import HubVocabulary, T5Vocabulary, Vocabulary
from dure_core.settings import ModelSettings, Settings

_LONGEST_WINDOW = 1024
_RESERVED_POSITIONS = 3  # the opening token, and the two that RoBERTa never uses
_ABOUT_THE_FILE = ("transformers_version", "architectures", "dtype", "id2label", "label2id", "auto_map")


def from_hub(kind: str, name: str | Path, **options: Any) -> Any:
    """Call `from_pretrained` of a Transformers class. Transformers is imported late: it takes seconds."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, kind).from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise DureError(
            f"The pretrained model {name} cannot be loaded. Name a model on the Hugging Face Hub, which "
            f"needs a network the first time, or a folder that holds one.\n{error}"
        ) from None


def suited(settings: Settings) -> Settings:
    """The settings without a generator, if no backbone can write."""
    model = settings.model
    if settings.training.generator and not model.generator_backbone and not can_write(model.backbone):
        message = "%s cannot write, so no text is generated; generator_backbone=google/flan-t5-base adds a generator"
        logging.getLogger("dure_core").warning(message, model.backbone)
        return replace(settings, training=replace(settings.training, generator=False))
    return settings


def pretrained_width(settings: ModelSettings) -> int:
    """Of the wider backbone."""
    names = filter(None, (settings.backbone, settings.generator_backbone))
    return max(int(from_hub("AutoConfig", name).hidden_size) for name in names)


def longest_window(settings: ModelSettings) -> int:
    positions = getattr(from_hub("AutoConfig", settings.backbone), "max_position_embeddings", None)
    limit = (positions - _RESERVED_POSITIONS) // 8 * 8 if positions else math.inf
    if settings.window and settings.window > limit:
        raise DureError(f"{settings.backbone} reads at most {limit} tokens at once. Lower window, or set it to auto.")
    return int(settings.window or min(_LONGEST_WINDOW, limit))


def pretrained_vocabularies(backbone: str | Path, generator_backbone: str | Path | None = None) -> list[Vocabulary]:
    """The classifier's, and then the generator's if that is another."""
    hub, tokenizer = _is_hub(backbone, generator_backbone), from_hub("AutoTokenizer", backbone)
    if not tokenizer.is_fast:
        raise DureError(f"The tokenizer of {backbone} cannot tell where its tokens lie in a text.")
    if not hub:
        return [T5Vocabulary.of(tokenizer.backend_tokenizer)]
    writers = pretrained_vocabularies(generator_backbone) if generator_backbone else []
    return [HubVocabulary.of(tokenizer.backend_tokenizer, tokenizer.unk_token_id), *writers]


def pretrained_architecture(settings: ModelSettings, schema: Schema, generator: bool) -> Architecture:
    hub = _hub_shape(settings.backbone) if _is_hub(settings.backbone, settings.generator_backbone) else None
    shape = _t5_shape(settings.generator_backbone or settings.backbone) if generator or not hub else None
    counts = len(schema.relations), len(schema.entity_types or ()) * settings.finder
    return Architecture(shape, hub, settings.head, *counts, longest_window(settings), generator)


def pretrained_network(settings: ModelSettings, schema: Schema, generator: bool) -> Network:
    """A network with the backbones' weights and new heads."""
    architecture, weights = pretrained_architecture(settings, schema, generator), dict[str, Tensor]()
    options = {"dtype": torch.float32, "use_safetensors": True}
    with torch.device("meta"):
        network = Network(architecture)
    if architecture.shape:
        t5 = from_hub("T5ForConditionalGeneration", settings.generator_backbone or settings.backbone, **options)
        weights |= _renamed(t5.state_dict(), architecture.shape)
    if architecture.hub:
        weights |= encoder_of(from_hub("AutoModel", settings.backbone, **options)).state_dict(prefix="hub.model.")
        weights["hub.marker.weight"] = 0.02 * torch.randn(network.hub.marker.weight.shape)
    network.add_heads()
    weights |= {name: tensor for name, tensor in network.state_dict().items() if name.startswith(HEADS)}
    network.load_state_dict({name: weights[name].clone() for name in network.state_dict()}, assign=True)
    return network


def can_write(backbone: str | Path) -> bool:
    """Whether it is a Flan-T5, or shaped like one."""
    config = from_hub("AutoConfig", backbone)
    return bool(config.model_type == "t5" and config.feed_forward_proj == "gated-gelu")


def _is_hub(backbone: str | Path, generator_backbone: str | Path | None) -> bool:
    """Whether the classifier runs on Transformers' code, and not on DuRE's own Flan-T5."""
    if generator_backbone and not can_write(generator_backbone):
        raise DureError(f"generator_backbone must be a Flan-T5 or T5 v1.1 model, and {generator_backbone} is not.")
    return generator_backbone not in (None, backbone) or not can_write(backbone)


def _hub_shape(backbone: str) -> HubShape:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    config, tokenizer = from_hub("AutoConfig", backbone), from_hub("AutoTokenizer", backbone)
    if not (config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES or config.is_encoder_decoder):
        raise DureError(f"The backbone {backbone} is not a text encoder, such as Flan-T5, BERT or XLM-R.")
    end = tokenizer.eos_token_id if tokenizer.sep_token_id is None else tokenizer.sep_token_id
    star = tokenizer(" *", add_special_tokens=False)["input_ids"][-1]
    controls = [token or 0 for token in (tokenizer.pad_token_id, end, tokenizer.unk_token_id, star)]
    described = {key: value for key, value in config.to_diff_dict().items() if key not in _ABOUT_THE_FILE}
    return HubShape(described, config.hidden_size, tokenizer.cls_token_id, controls)


def _t5_shape(backbone: str) -> Shape:
    c = from_hub("AutoConfig", backbone)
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
