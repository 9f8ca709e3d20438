"""The model to time, the device's arithmetic limit, and the operations that a corpus needs."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from dure_core import read_documents
from dure_core.documents.schema import Schema
from dure_core.evaluation.calibration import Calibration
from dure_core.files import read_json, write_json
from dure_core.hardware import choose_device, gains_from_int8, uses_bf16
from dure_core.model import saved
from dure_core.model.pretrained import pretrained_network, pretrained_vocabularies
from dure_core.model.scoring import score
from dure_core.model.windows import to_windows
from dure_core.settings import ModelSettings


def timed(work: Callable[[], object]) -> float:
    """Seconds, until the GPU too has finished."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began


def prepared(corpus: str, model: str, home: str) -> dict:
    device, folder = choose_device(None), Path(model)
    if (folder / saved.MANIFEST).exists():
        backbone = read_json(folder / saved.SETTINGS)["backbone"]
    else:
        backbone, folder = model, _untrained(corpus, model, Path(home, "model"))
    dtype, size = torch.bfloat16 if uses_bf16(device) else torch.float32, 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, dtype=dtype, device=device)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} cores"
    int8 = uses_bf16(device) and gains_from_int8(device) and saved.load_architecture(folder).suits_int8
    return {
        "model": str(folder),
        "backbone": backbone,
        "device": f"{name} in {dtype}" + " (extraction uses 8 bits, whose limit is twice as high)" * int8,
        "limit": 2 * size**3 / min(timed(lambda: matrix @ matrix) for _ in range(20)),
        "baseline documents": 32 if device.type == "cpu" else 1000,
    }


def _untrained(corpus: str, backbone: str, folder: Path) -> Path:
    """With a threshold at which it writes as many triples as the corpus has."""
    folder.mkdir()
    schema = Schema.infer(read_documents(corpus))
    network = pretrained_network(ModelSettings(backbone, window=512), schema, generator=True)
    saved.save_network(folder, network.architecture, network.state_dict())
    pretrained_vocabularies(backbone)[0].save(folder)
    write_json(folder / saved.SCHEMA, schema.to_record())
    model, documents = saved.Model.load(folder), list(islice(read_documents(corpus), 16))
    margins = score(model, model.windows(documents), -np.inf, sum(len(d.relations) for d in documents)).margins
    # A steep slope, so that the faint pseudo labels below the threshold are as few as a trained model's.
    with torch.no_grad():
        network.classifier.scorer.output.weight *= 50
        network.classifier.scorer.output.bias *= 50
    saved.save_network(folder, network.architecture, network.state_dict())
    saved.save_calibration(folder, *[Calibration(50 * float(margins.min()))] * 2)
    return folder


def operations(folder: str, corpus: str) -> dict:
    """The encoder's, without padding. Raw text counts only its first reading."""
    model, documents = saved.Model.load(Path(folder), "cpu", "fp32"), list(islice(read_documents(corpus), 500))
    shape, size = model.network.architecture.shape, model.network.architecture.window
    if model.network.architecture.hub:
        return {"a document": 0}
    given = [replace(document, entities=document.entities or []) for document in documents]
    windows = to_windows(given, model.vocabulary, model.schema, size)
    lengths = np.array([len(w.tokens) + 1 for w in windows if w.pair_count or not documents[0].entities], float)
    inner = shape.heads * shape.head_width
    layer = lengths * (2 * shape.width * (4 * inner + 3 * shape.hidden) + 4 * lengths * inner)
    return {"a document": shape.encoder_layers * layer.sum() / len(documents)}
