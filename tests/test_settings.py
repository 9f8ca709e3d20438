import re
from pathlib import Path

import pytest

from dure_core import DureError
from dure_core.settings import PRESETS, Settings


def test_values_are_read_from_text():
    flat = Settings.of("cpu", {"learning_rate": "3e-4", "offload": "True", "triples": "auto", "head": "atlop"}).flat()
    assert [flat[key] for key in ("learning_rate", "offload", "triples", "head")] == [3e-4, True, None, "atlop"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"epocs": 3}, "Did you mean 'epochs'"),
        ({"rounds": "1.5"}, "whole number"),
        ({"rounds": -1}, "at least 0"),
        ({"epochs": "nan"}, "a number"),
        ({"head": "big"}, "one of light, atlop"),
        ({"loss": "adaptive-threshold"}, "label_softness=0"),
    ],
)
def test_a_bad_setting_is_explained(changes, cause):
    with pytest.raises(DureError, match=cause):
        Settings.of("cpu", changes)


def test_without_rounds_only_the_paper_trains_a_generator():
    assert [name for name in PRESETS if Settings.of(name, {"rounds": 0}).training.generator] == ["paper"]
    assert all(Settings.of(name).training.generator for name in PRESETS)
    assert [name for name in PRESETS if Settings.of(name).of_student().training.generator] == ["paper"]


def test_the_manual_lists_every_setting_with_its_values():
    manual = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    rows = {
        row[0]: row[1:] for row in re.findall(r"^\| `(\w+)` \| (.*?) ?\| (.*?) ?\| (.*?) ?\|", manual, re.MULTILINE)
    }
    assert rows.keys() == Settings.of().flat().keys()
    for column, preset in enumerate(("base", "cpu", "paper")):
        listed = {key: values[column] or values[0] for key, values in rows.items()}
        assert Settings.of("base", listed) == Settings.of(preset)
    best = re.search(r"`best` is `base` with(.*?)\n\n", manual, re.DOTALL)[1]
    assert Settings.of("base", dict(re.findall(r"`(\w+)=(.*?)`", best))) == Settings.of("best")
