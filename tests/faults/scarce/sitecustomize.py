"""On PYTHONPATH, this makes every batch of more than one window fail a real allocation."""

import sys

if any("dure" in argument or "multiprocessing" in argument for argument in sys.orig_argv) and not any(
    "processes" in argument for argument in sys.orig_argv
):
    import torch

    from dure_core.model.network import Network

    def classify(self, batch, whole=Network.classify):
        torch.empty(2**60 if len(batch.tokens) > 1 else 0, dtype=torch.uint8)
        return whole(self, batch)

    Network.classify = classify
