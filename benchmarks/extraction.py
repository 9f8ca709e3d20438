"""Documents a second of `Extractor.extract`, beside the plain version of ATLOP in the same run.

python -m benchmarks.extraction CORPUS [--backbone NAME] [--documents N]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import islice

import torch

from benchmarks.plain import plain_logits
from dure_core import Extractor, read_documents
from dure_core.documents.corpus import in_blocks
from dure_core.documents.schema import Schema
from dure_core.evaluation.calibration import Calibration
from dure_core.hardware import choose_device, uses_bf16
from dure_core.model.classifier import Classifier
from dure_core.model.pretrained import from_hub, pretrained_network, pretrained_vocabularies
from dure_core.model.saved import Model
from dure_core.settings import ModelSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="labelled documents")
    parser.add_argument("--backbone", default="google/flan-t5-base")
    parser.add_argument("--documents", type=int, default=64)
    options = parser.parse_args()
    documents, device = list(islice(read_documents(options.corpus), options.documents)), choose_device(None)
    schema, bf16 = Schema.infer(read_documents(options.corpus)), uses_bf16(device)

    def rate(work: Callable[[list], object], items: list) -> float:
        work(items[:8])
        began = time.perf_counter()
        work(items)
        return len(documents) / (time.perf_counter() - began)

    # The head is untrained, which costs the same as a trained one but for writing out the triples.
    network = pretrained_network(ModelSettings(options.backbone, finder=False), schema, generator=False)
    network.eval().requires_grad_(False)
    if bf16:
        network.cast_for_inference(device)
    (vocabulary,) = pretrained_vocabularies(options.backbone)
    model = Model(network.to(device), vocabulary, schema, Calibration(), Calibration(), None, device, bf16)
    ours = rate(Extractor(model).extract, documents)
    print(f"DuRE on {device}, from text: {ours:.1f} documents/s")

    encoder = from_hub("T5EncoderModel", options.backbone, attn_implementation="eager").to(device)
    head = Classifier("atlop", encoder.config.d_model, len(schema.relations)).to(device)

    @torch.inference_mode()
    def plain(size: int, windows: list) -> None:
        for block in in_blocks(windows, size):
            plain_logits(encoder, head, block).cpu()

    for dtype, size in [(torch.float32, 8), *[(torch.bfloat16, 8), (torch.bfloat16, 1)] * bf16]:
        encoder.to(dtype)
        head.to(dtype)
        theirs = rate(partial(plain, size), model.windows(documents))
        print(f"Plain, tokenised, {dtype}, batches of {size}: {theirs:.1f} documents/s; DuRE is {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
