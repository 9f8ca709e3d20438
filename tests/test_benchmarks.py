"""The benchmarks still run, and count what they time. Their speed is not asserted."""

from benchmarks import paths, scaling
from benchmarks.inputs import SHAPES, write_copies
from dure_core import read_documents


def test_every_shape_is_a_sound_corpus_of_distinct_texts(data, tmp_path):
    for shape in SHAPES:
        write_copies(data / "dev.jsonl", shape, 30, tmp_path / shape)
        assert len({document.content_hash() for document in read_documents(tmp_path / shape)}) == 30


def test_each_path_counts_its_work(trained, data, home):
    home.mkdir()
    inputs = str(trained.model), str(data / "test.jsonl"), str(data / "labelled.jsonl")
    for path in (paths.model, paths.library, paths.steps, paths.training, paths.round):
        assert path(*inputs)["count"] == 12
    assert paths.sampling(*inputs)["count"] == 12 * 8 * 32


def test_the_estimate_names_the_bottleneck():
    lines = scaling.estimate({"reading": 3.6, "shards": 144, "joining": 0.36}, 100_000, workers=2).splitlines()
    assert "2.6 hours, bound by the devices" in lines[1] and "1.1 hours, bound by the one reading" in lines[2]
