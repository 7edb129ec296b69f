"""A run goes on with the settings that it recorded, whatever the packaged recipe says now."""

import json
import shutil
from pathlib import Path

import pytest

from everken.errors import EverkenError, EverkenWarning
from everken.research.recipes import files, plan_recipe
from everken.research.runs.execute import execute
from everken.research.runs.folder import Run

FIXTURES = Path(__file__).parents[1] / "fixtures" / "stream"


@pytest.fixture
def edit_packaged(tmp_path, monkeypatch):
    """Change a packaged recipe, as a new version of everken might."""
    folder = shutil.copytree(files.FOLDER, tmp_path / "packaged")
    monkeypatch.setattr(files, "FOLDER", folder)

    def edit(name, old, new):
        text = (folder / f"{name}.toml").read_text(encoding="utf-8")
        assert old in text
        (folder / f"{name}.toml").write_text(text.replace(old, new), encoding="utf-8")

    return edit


def taken_up(folder, plan):
    with Run(folder, plan).opened() as run:
        run.start()
        return run.plan


@pytest.mark.parametrize("method", ["osaka", "dpmm", "experts"])
def test_a_first_release_run_ends_as_that_release_would_have(tmp_path, method):
    folder = shutil.copytree(FIXTURES / f"{method}-unfinished-1", tmp_path / "run")
    with pytest.warns(EverkenWarning, match="keeps the settings that it was started with"):
        result = execute(plan_recipe("stream-toy", None, [f"method={method}"]), None, folder)
    expected = json.loads((folder / "expected.json").read_text())
    last = json.loads((folder / "log.jsonl").read_text().splitlines()[-1])
    assert last["loss"] == pytest.approx(expected["loss"], abs=2e-3)
    assert result["test_weights"]["toy-red"] == pytest.approx(expected["test_weights"], abs=5e-3)
    assert result["settings"]["steps"] == 3


def test_a_changed_recipe_is_overruled_but_a_changed_override_is_refused(tmp_path, edit_packaged):
    first = taken_up(tmp_path / "run", plan_recipe("omniglot-28"))
    edit_packaged("omniglot", "steps = 20000\nways = 20", "steps = 5\nways = 20")
    with pytest.warns(EverkenWarning, match="train.steps was 20000 and is now 5"):
        assert taken_up(tmp_path / "run", plan_recipe("omniglot-28")).settings == first.settings
    for other in (
        ("omniglot-28", None, ["train.steps=5"]),
        ("omniglot-28", "small"),
        ("omniglot",),
    ):
        with pytest.raises(EverkenError, match="was started with other settings"):
            taken_up(tmp_path / "run", plan_recipe(*other))


def test_a_study_keeps_its_variants_and_their_settings(tmp_path, edit_packaged):
    first = taken_up(tmp_path / "run", plan_recipe("stream-kl-weight", "small"))
    edit_packaged("stream-kl-weight", '"nu-0.01"', '"nu-0.02"')
    edit_packaged("stream", "outer_rate = 0.003\nmonitor", "outer_rate = 0.5\nmonitor")
    with pytest.warns(EverkenWarning):
        later = taken_up(tmp_path / "run", plan_recipe("stream-kl-weight", "small"))
    assert list(later.variants) == list(first.variants)
    assert all(later.variants[name].settings == v.settings for name, v in first.variants.items())
    for change in ("steps=7", "variants.nu-0.1.steps=7"):
        with pytest.raises(EverkenError, match="steps was 150 and is now 7"):
            taken_up(tmp_path / "run", plan_recipe("stream-kl-weight", "small", [change]))


def test_a_change_to_the_users_own_file_is_refused(tmp_path):
    recipe = tmp_path / "mine.toml"
    recipe.write_text('extends = "toy"\nshots = 3\n')
    taken_up(tmp_path / "run", plan_recipe(str(recipe)))
    recipe.write_text('extends = "toy"\nshots = 4\n')
    with pytest.raises(EverkenError, match="shots was 3 and is now 4"):
        taken_up(tmp_path / "run", plan_recipe(str(recipe)))


@pytest.mark.parametrize(
    ("recipe", "key", "value"), [("omniglot", "train.compile", "never"), ("stream", "memory_mb", 9)]
)
def test_settings_of_speed_may_change(tmp_path, recipe, key, value):
    taken_up(tmp_path, plan_recipe(recipe))
    assert (
        taken_up(tmp_path, plan_recipe(recipe, None, [f"{key}={value}"])).flat_settings()[key]
        == value
    )
