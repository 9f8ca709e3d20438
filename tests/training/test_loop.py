import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file

from dure_core import DureError
from dure_core.files import read_json
from dure_core.model.network import Network
from dure_core.model.saved import MANIFEST, WEIGHTS
from dure_core.selftrain import fitting
from dure_core.settings import RankSettings, Settings
from dure_core.store import Store
from dure_core.training import loop
from dure_core.training.loop import LOSS_FILE
from dure_core.training.mix import Mix, suited_epochs
from dure_core.training.shards import Shards, write_windows


@pytest.fixture(scope="module")
def job(trained, tmp_path_factory):
    """A short round in which only some windows have x+, x- or evidence, so that ranks get unlike examples."""
    folder, labelled = tmp_path_factory.mktemp("ranked"), Shards([trained.job.labelled])
    windows = [replace(w, prompt=w.tokens[:5], better=w.tokens[::-1], worse=w.tokens[:9]) for w in list(labelled)[:12]]
    for w in windows[::2]:
        w.cited_heads, w.cited_tails, w.cited = w.heads, w.tails, w.sentences[:1]
    write_windows(folder, [windows])
    training = replace(trained.job.training, precision="fp32", learning_rate=1e-3, batch_size=3, masking=0.2)
    training = replace(training, joining=0.5)
    return replace(trained.job, start=trained.model, pseudo=(folder,), steps=8, training=training)


def losses(model):
    return np.array(list(read_json(model / LOSS_FILE).values()))


def interrupted(store, job, dev):
    """Train with a stop part of the way. Returns the model, and the step at which it resumed."""

    def stop(done, total):
        sockets = [c for p in psutil.Process().children(recursive=True) for c in p.net_connections()]
        assert {c.laddr.ip for c in sockets if c.status == "LISTEN"} <= {"127.0.0.1"}
        if done == 3:
            raise KeyboardInterrupt

    job, seen = replace(job, ranks=replace(job.ranks, checkpoint_seconds=0)), []
    with pytest.raises(KeyboardInterrupt):
        fitting.train(store, job, dev, progress=stop)
    return fitting.train(store, job, dev, progress=lambda done, total: seen.append(done)), seen[0]


@pytest.mark.parametrize(
    "ranks",
    [
        RankSettings(accumulation=2),
        RankSettings(ranks=2, zero_stage=1),
        RankSettings(ranks=2, zero_stage=2, offload=True),
        RankSettings(ranks=2, zero_stage=3, accumulation=2),
    ],
    ids=["accumulation", "zero-1", "zero-2-offload", "zero-3-accumulation"],
)
def test_any_layout_has_the_loss_of_one_process_and_resumes(trained, job, ranks):
    alone = fitting.train(trained.store, job, trained.dev)
    model, resumed_at = interrupted(trained.store, replace(job, ranks=ranks), trained.dev)
    assert resumed_at >= 3 and (losses(alone).max(1) > 0).all()
    np.testing.assert_allclose(losses(model), losses(alone), rtol=2e-3, atol=1e-5)
    torch.testing.assert_close(load_file(model / WEIGHTS), load_file(alone / WEIGHTS), atol=5e-4, rtol=0)


def test_a_resumed_run_equals_an_unbroken_one_with_dropout(trained, job, tmp_path):
    job = replace(job, training=replace(job.training, dropout=0.2, precision="auto", freeze_embeddings=True))
    model, resumed_at = interrupted(Store(tmp_path), job, trained.dev)
    unbroken = fitting.train(trained.store, job, trained.dev)
    assert resumed_at == 3 and (model / WEIGHTS).read_bytes() == (unbroken / WEIGHTS).read_bytes()
    assert not list(tmp_path.glob("checkpoint-*"))


def test_losses_that_are_read_late_as_on_a_gpu_change_nothing(trained, job, tmp_path, monkeypatch):
    def failure(store):
        with pytest.raises(DureError, match="not finite") as caught:
            fitting.train(store, replace(job, training=replace(job.training, learning_rate=1e30)), trained.dev)
        return str(caught.value)

    prompt, message = fitting.train(trained.store, job, trained.dev), failure(trained.store)
    monkeypatch.setitem(loop._UNREAD_STEPS, "cpu", 3)
    late, resumed_at = interrupted(Store(tmp_path), job, trained.dev)
    assert resumed_at == 3 and (late / WEIGHTS).read_bytes() == (prompt / WEIGHTS).read_bytes()
    assert losses(late).tolist() == losses(prompt).tolist() and failure(Store(tmp_path)) == message


def test_a_damaged_checkpoint_is_passed_over(trained, job, tmp_path, caplog):
    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    store, often = Store(tmp_path), replace(job, ranks=RankSettings(checkpoint_seconds=0))
    with pytest.raises(KeyboardInterrupt):
        fitting.train(store, often, trained.dev, progress=stop)
    (state,) = tmp_path.glob("checkpoint-*/state.pt")
    state.write_bytes(state.read_bytes()[:-1] + b"!")
    model, unbroken = (fitting.train(own, job, trained.dev) for own in (store, trained.store))
    assert "state.pt is damaged" in caplog.text and (model / WEIGHTS).read_bytes() == (unbroken / WEIGHTS).read_bytes()


def test_a_batch_that_does_not_fit_is_shrunk(trained, job, tmp_path, monkeypatch):
    def limited(most):
        def classify(self, batch):
            torch.empty(2**60 if len(batch.tokens) > most else 0, dtype=torch.uint8)
            return whole(self, batch)

        monkeypatch.setattr(Network, "classify", classify)

    whole, roomy = Network.classify, fitting.train(trained.store, job, trained.dev)
    limited(0)
    with pytest.raises(DureError, match="out of memory with one window"):
        fitting.train(Store(tmp_path), job, trained.dev)
    limited(1)
    model = fitting.train(Store(tmp_path), job, trained.dev)
    np.testing.assert_allclose(losses(model), losses(roomy), rtol=2e-3, atol=1e-5)
    shrunk, unshrunk = (read_json(own / MANIFEST)["calibration"] | {"precisions": 0} for own in (model, roomy))
    assert shrunk == pytest.approx(unshrunk, rel=0.05)


def test_the_paper_preset_trains(trained, backbone):
    settings = Settings.of("paper", {"backbone": str(backbone), "window": 64, "epochs": 4})
    model = fitting.train(
        trained.store, fitting.base_job(trained.store, trained.job.lexicon, trained.job.labelled, settings), trained.dev
    )
    classifier, generator, *_ = losses(model)
    assert classifier[-1] < classifier[0] and generator.all()


@pytest.mark.parametrize("ranks", [RankSettings(), RankSettings(zero_stage=2)], ids=["plain", "zero"])
def test_a_loss_that_is_not_finite_stops_the_run(trained, job, ranks):
    job = replace(job, ranks=ranks)
    with pytest.raises(DureError, match="not finite"):
        fitting.train(trained.store, replace(job, training=replace(job.training, learning_rate=1e30)), trained.dev)


def test_a_round_sees_each_pseudo_window_once_and_keeps_the_labelled_share(job):
    mix = Mix(
        replace(
            job,
            pseudo=job.pseudo * 20,
            steps=None,
            labelled_share=0.25,
            training=replace(job.training, epochs=1, batch_size=4),
        )
    )
    counts = Counter(mix.batches.ravel().tolist())
    assert counts == {window: 2 if window < 40 else 1 for window in range(280)}


def test_small_corpora_get_more_passes_and_large_ones_more_steps():
    epochs = np.array([suited_epochs(Settings.of("cpu").training, count) for count in (30, 400, 30_000)])
    assert (np.diff(epochs) < 0).all() and (np.diff(epochs * [30, 400, 30_000]) > 0).all() and epochs[-1] >= 2


@pytest.mark.parametrize(("epochs", "size"), [(10, 4), (800, 8), (4000, 32), (40_000, 32)])
def test_only_a_long_training_gets_large_batches(trained, epochs, size):
    batches = Mix(replace(trained.job, training=replace(trained.job.training, batch_size=None, epochs=epochs))).batches
    assert batches.shape == (epochs * 40 // size, size)


def test_runs_that_share_a_training_do_not_clear_its_checkpoints_at_once(job, trained, tmp_path, monkeypatch):
    discard, discarded = Store.discard, []

    def slowly(store, name):
        discarded.append(name)
        time.sleep(0.3)
        discard(store, name)

    monkeypatch.setattr(Store, "discard", slowly)
    with ThreadPoolExecutor(2) as pool:
        models = set(pool.map(lambda _: fitting.train(Store(tmp_path), replace(job, steps=1), trained.dev), range(2)))
    assert len(models) == len(discarded) == 1
