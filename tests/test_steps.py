import pytest

from dure_core.steps import step
from dure_core.store import Store


def test_a_step_runs_once_for_the_same_inputs_and_appears_whole(tmp_path):
    calls, source, store = [], tmp_path / "source", Store(tmp_path / "steps")

    def work(out, file, setting, *, fail=False):
        calls.append(setting)
        (out / "copy").write_text(file.read_text())
        if fail:
            raise OSError("disk full")

    run = step(version=1)(work)
    source.write_text("a")
    with pytest.raises(OSError, match="disk full"):
        run(store, source, 1, fail=True)
    first = run(store, source, 1)
    assert run(store, source, 1, fail=True) == first and calls == [1, 1]
    others = {run(store, source, 2), step(version=2)(work)(store, source, 1)}
    source.write_text("b")
    assert len({first, *others, run(store, source, 1)}) == 4 and (first / "copy").read_text() == "a"
