import json
from pathlib import Path

import pytest

from dure_core import DureError
from dure_core.experiment import cells
from dure_core.experiment.grid import Grid
from dure_core.files import read_json

SHIPPED = sorted((Path(__file__).parents[2] / "experiments").glob("*.yaml"))


def load(path):
    return Grid.load(str(path), Path, lambda: False)


@pytest.fixture
def grid(tmp_path):
    def written(text):
        (tmp_path / "grid.yaml").write_text(text)
        return load(tmp_path / "grid.yaml")

    return written


def test_cells_are_each_variant_at_each_point(grid, tmp_path):
    (tmp_path / "own").mkdir()
    found = grid(
        "labelled: [a, /b]\nunlabelled: s3://c/d\nsettings: {epochs: 3, teachers: [own, hub/name]}\n"
        "variants: {plain: , other: {epochs: 4, unlabelled: , preset: paper}}\n"
        "grid: {seed: [1, 2], label_share: [0.5, 1]}"
    ).cells
    assert len(found) == len(set(map(str, found))) == 8 and str(found[0]) == "plain, label_share=0.5, seed 1"
    first, last = found[0], found[-1]
    assert first.files["labelled"] == [f"{tmp_path}/a", "/b"] and first.files["unlabelled"] == ["s3://c/d"]
    assert first.settings.rounds.teachers == f"{tmp_path}/own,hub/name" and first.settings.training.epochs == 3
    assert (last.files["unlabelled"], last.settings.training.epochs, last.settings.model.head) == ([], 4, "atlop")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "`labelled` must name"),
        ("labeled: a", "Did you mean 'labelled'"),
        ("labelled: a\nvariants:\n  a: {}\n  a: {rounds: 0}", "line 4: the key 'a' is given twice"),
        ("labelled: a\nepochs: 3", "under `settings`"),
        ("labelled: a\nscored: first", "best or last"),
        ("labelled: a\nvariants: [a, b]", "variants holds `key: value`"),
        ("labelled: a\nvariants: {late: {epocs: 1}}", "late: There is no setting 'epocs'"),
        ("labelled: a\ngrid: {seed: [1, 1]}", "each value once"),
        ("labelled: a\ngrid: {seed: [1]}\nvariants: {a: {seed: 2}}", "both by the variant and by the grid"),
        (f"labelled: a\ngrid: {{seed: {list(range(200))}, rounds: {list(range(200))}}}", "40000 cells"),
    ],
)
def test_a_bad_grid_is_explained(grid, text, cause):
    with pytest.raises(DureError, match=f"grid.yaml: .*{cause}"):
        grid(text)


def test_a_cell_counts_by_its_best_round_unless_the_last_is_asked_for(grid, trained, quick):
    def report(scored):
        idle = {"rounds": 1, "round_steps": 1, "pseudo_labels": False, "triples": 0, "adjusting": False}
        idle |= {"round_learning_rate": 0, "head_learning_rate": 0, "epochs": 1}
        found = grid(json.dumps({"labelled": "a", "scored": scored, "settings": quick | idle}))
        (recipe,) = cells.recipes(found, lambda address: trained.dev, lambda *_: trained.split)
        return read_json(cells.train_cell(trained.store, recipe) / "report.json")

    best, last = report(None), report("last")
    assert (best["chosen"], last["chosen"]) == (0, 1) and best["key"] != last["key"]


def test_the_shipped_grids_load_and_their_rows_differ():
    assert len(SHIPPED) >= 2
    for found in map(load, SHIPPED):
        assert len({repr((cell.files, cell.settings)) for cell in found.cells}) == len(found.cells) > 1


def test_rows_have_the_mean_and_spread_of_the_chosen_rounds(grid):
    def report(f1, frequent="a"):
        relations = {"per_relation": {"a": {}, "b": {}}, "frequent": list(frequent)}
        rounds = [{"dev": {"f1": 0, "lt_f1": 0}}, {"dev": {"f1": f1, "lt_f1": 0.25, **relations}}]
        return {"chosen": 1, "rounds": rounds, "test": None}

    found = grid("labelled: a\ngrid: {seed: [0, 1, 2]}").cells
    assert cells.table(cells.summary(found, map(report, [0.5, 0.6, 0.7]))) == [
        ["Variant", "Seeds", "Dev F1", "Dev long tail"],
        ["all", "3", "60.00 ± 10.00", "25.00 ± 0.00"],
    ]
    assert cells.table(cells.summary(found[:1], [report(0.5)]))[1] == ["all", "1", "50.00", "25.00"]
    assert cells.table(cells.summary(found[:1], [report(0.5, frequent="ab")]))[1] == ["all", "1", "50.00"]
