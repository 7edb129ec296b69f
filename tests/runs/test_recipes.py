import pytest

from everken.errors import EverkenError
from everken.research.recipes import list_recipes, plan_recipe


@pytest.mark.parametrize("recipe", list_recipes(), ids=lambda recipe: recipe[0])
def test_every_recipe_plans_at_every_scale(recipe):
    name, scales, description = recipe
    assert description
    assert [plan_recipe(name, scale).scale for scale in scales] == scales


def test_later_layers_win():
    def train(scale, *changes):
        return plan_recipe("omniglot", scale, changes).settings["train"]

    assert train("paper")["rate"] == 1e-3
    assert train("paper", "method=oml")["rate"] == 1e-4
    assert train("small")["rate"] == 0.01
    assert train("small", "method=oml")["ways"] == 3
    assert train("small", "method=oml", "train.ways=9")["ways"] == 9


@pytest.mark.parametrize("recipe", ["omniglot-28", "mini-imagenet", "cifar100"])
def test_small_methods_get_equal_images_and_augmentation(recipe):
    budgets = set()
    for name, plan in plan_recipe("methods", "small", [f"base={recipe}"]).variants.items():
        train = plan.settings["train"]
        images = train["ways"] * (train["shots"] + train["queries"])
        images += train["remember"] * (name in ("oml", "anml"))
        images = train["batch"] if name == "pretrained" else images
        budgets.add((images * train["steps"], str(plan.settings["augment"])))
    assert len(budgets) == 1


@pytest.mark.parametrize(
    ("text", "table", "key", "value"),
    [
        ("train.rate=1", "train", "rate", 1.0),
        (" train.rate = 2e-3 ", "train", "rate", 0.002),
        ("train.rate=.5", "train", "rate", 0.5),
        ("train.steps=1_000", "train", "steps", 1000),
        ("augment.flip=True", "augment", "flip", True),
        ("data.name=2024", "data", "name", "2024"),
        (r"data.name=C:\my photos", "data", "name", r"C:\my photos"),
        ('data.name="a=b"', "data", "name", "a=b"),
        ("backbone.widths=8,16", "backbone", "widths", [8, 16]),
        ("backbone.widths=[8, 16]", "backbone", "widths", [8, 16]),
        ("data.mean=1", "data", "mean", [1.0]),
    ],
)
def test_overrides_are_read_as_typed(text, table, key, value):
    assert repr(plan_recipe("omniglot", None, [text]).settings[table][key]) == repr(value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("omniglot", None, ["train.stpes=1"]), "nearest is 'train.steps'"),
        (("omniglot", None, ["steps=1"]), "nearest is 'train.steps'"),
        (("heads", None, ["train.stpes=1"]), "nearest is 'train.steps'"),
        (("heads", None, ["episode=1"]), "nearest is 'test.episodes'"),
        (("omniglot", None, ["train.steps=many"]), "must be a whole number"),
        (("omniglot", None, ["train.rate=nan"]), "must be a number"),
        (("omniglot", None, ["train.steps"]), "key=value"),
        (("omniglot", "smal"), "nearest is 'small'"),
        (("omniglot28",), "nearest is 'omniglot-28'"),
        (("absent.toml",), "no recipe file"),
        (("heads", None, ["base=methods"]), "base"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(EverkenError, match=message):
        plan_recipe(*arguments)


def test_a_file_saved_on_windows_equals_a_clean_one(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfextends = "omniglot"\r\nseed = 3\r\n')
    expected = plan_recipe("omniglot", None, ["seed=3"]).settings
    assert plan_recipe(str(tmp_path / "mine.toml")).settings == expected


def test_a_files_settings_beat_the_scale_of_the_recipe_it_extends(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "folder"\ntrain.steps = 7\n')
    for changes in ([], ["method=oml"]):
        assert (
            plan_recipe(str(tmp_path / "mine.toml"), None, changes).settings["train"]["steps"] == 7
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "omniglot"\n[scales.small.methods.oml]\ntrain.rat = 1', "'train.rate'"),
        ('extends = "omniglot"\nscales = 3', "must hold tables"),
        ('extends = "mine.toml"', "extends itself"),
        ('experiment = "episodic"', "does not set"),
        ("seed = 1", "needs `extends"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_files_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(EverkenError, match=message):
        plan_recipe(str(tmp_path / "mine.toml"))
