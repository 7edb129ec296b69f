"""The light install, in an environment of its own. This process is the full install beside it."""

import json
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from everken import Classifier, Text
from everken.export import export_encoder

ROOT = Path(__file__).parents[2]
PRODUCTS = ["Arla-Standard-Milk", "Banana", "Red-Bell-Pepper"]

# Several commands in one process, each as [exit code, stdout, stderr].
COMMANDS = """
import contextlib, io, json, sys
from everken.cli.app import main
results = []
for words in json.loads(sys.argv[1]):
    sys.argv, out, err = ["everken", *words], io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            results.append([end.code, out.getvalue(), err.getvalue()])
print(json.dumps(results))
"""


@pytest.fixture
def light(light_python, tmp_path):
    def light(*commands, packages=None, fails=False):
        """Give what each command printed: its output or, if it `fails`, its error."""
        script = f"import sys; sys.path += {[str(packages)] if packages else []}\n{COMMANDS}"
        command = [*light_python, "-c", script, json.dumps(commands, default=str)]
        results = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert [code for code, _, _ in results] == [int(fails)] * len(commands), results
        return [err if fails else out for _, out, err in results]

    return light


def answers(jsonl):
    return [(row["label"], row["probability"]) for row in map(json.loads, jsonl.splitlines())]


def expected(model, inputs):
    return [(p.label, pytest.approx(p.probability, abs=0.01)) for p in model.predict(inputs)]


def test_both_project_files_agree():
    full, light = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "packaging" / "lite")
    )
    assert light["version"] == full["version"] + "+lite"
    for key in ("name", "requires-python", "scripts"):
        assert light[key] == full[key]
    everything = [
        set(one["dependencies"]).union(*one["optional-dependencies"].values())
        for one in (light, full)
    ]
    assert everything[0] < everything[1]


def test_it_holds_none_of_the_heavy_packages(light_python):
    script = "import importlib.metadata as m; print(*(one.name for one in m.distributions()))"
    installed = set(subprocess.check_output([*light_python, "-c", script], text=True).split())
    heavy = {"torch", "transformers", "scikit-learn", "numba", "matplotlib", "tensorboard", "onnx"}
    assert "everken" in installed and not installed & heavy


def test_it_teaches_real_photos_into_models_that_the_full_install_shares(
    light, portable_dinov2, data, tmp_path
):
    taught = [sorted((data / "grocery" / "train" / name).iterdir())[:3] for name in PRODUCTS]
    new = [min((data / "grocery" / "test" / name).iterdir()) for name in PRODUCTS]
    full = Classifier(tmp_path / "full.ken", encoder="dinov2")
    full.learn(taught[0], PRODUCTS[0])
    printed = light(
        ["learn", "light.ken", *taught[1], "--label", PRODUCTS[1], "--encoder", portable_dinov2],
        ["learn", "light.ken", *taught[2], "--label", PRODUCTS[2]],
        ["learn", "light.ken", new[0], "--label", "mistake"],
        ["forget", "light.ken", "--label", "mistake"],
        ["merge", "both.ken", "light.ken", "full.ken"],
        ["predict", "both.ken", *new, "--format", "jsonl"],
        ["suggest", "both.ken", *new, "--count", "2"],
        ["sort", "both.ken", *new, "--out", "sorted", "--min-probability", "0"],
        ["predict", "full.ken", new[0], "--encoder", portable_dinov2],
        ["evaluate", "both.ken", "sorted", "--report", "report.html"],
        *([verb, "both.ken"] for verb in ("audit", "check", "history", "info")),
    )
    assert [label for label, _ in answers(printed[5])] == PRODUCTS
    assert [len(list((tmp_path / "sorted" / name).iterdir())) for name in PRODUCTS] == [1, 1, 1]

    shutil.rmtree(portable_dinov2)  # back from the device, a model finds its preset
    full.merge(tmp_path / "light.ken")
    assert full.classes == dict.fromkeys(PRODUCTS, 3)
    for model in (full, Classifier(tmp_path / "both.ken")):
        assert answers(printed[5]) == expected(model, new)


def test_it_reads_text_once_it_has_tokenizers(light, data, tmp_path):
    import tokenizers

    full = Classifier(tmp_path / "full.ken", encoder="text")
    full.learn([Text("my card has not arrived"), Text("where is my new card")], "card")
    export_encoder(full, tmp_path / "text")
    lesson = ["learn", "light.ken", "--text", "will it rain", "--label", "weather"]
    [refusal] = light([*lesson, "--encoder", "text"], fails=True)
    assert "pip install tokenizers" in refusal

    (packages := tmp_path / "packages").mkdir()
    (packages / "tokenizers").symlink_to(Path(tokenizers.__file__).parent)
    *_, printed = light(
        [*lesson, "--encoder", "text"],
        ["describe", "light.ken", "food", "recipes and cooking"],
        ["merge", "both.ken", "light.ken", "full.ken"],
        ["predict", "both.ken", "--text", "how do I bake bread", "--format", "jsonl"],
        packages=packages,
    )
    full.merge(tmp_path / "light.ken")
    assert answers(printed) == expected(full, Text("how do I bake bread"))
    assert full.predict(Text("how do I bake bread"))[0].top[0].label == "food"


def test_the_demo_and_every_head_run_there(light, photos):
    heads = ["pooled", "kernel", "gemcl", "gemcl-map", "prototype"]
    demo, *_ = light(
        ["demo"],
        *(["learn", f"{h}.ken", photos, "--encoder", "handwriting", "--head", h] for h in heads),
        *(["sort", f"{head}.ken", photos] for head in heads),
    )
    ours, theirs = (int(part.split()[-1]) for part in demo.splitlines()[-1].split("%")[:2])
    assert ours > 90 and theirs < 80


def test_what_needs_the_full_install_says_so_in_one_line(light, light_python, photos, tmp_path):
    Classifier(tmp_path / "m.ken", encoder="handwriting").learn(photos)
    (tmp_path / "rows.parquet").touch()
    refusals = light(
        ["learn", "new.ken", photos],
        ["learn", "new.ken", photos, "--encoder", "siglip2"],
        ["learn", "new.ken", photos, "--encoder", ROOT / "tests" / "fixtures" / "encoder-v1"],
        ["learn", "m.ken", "rows.parquet"],
        ["reencode", "m.ken", "--out", "new.ken", "--encoder", "dinov2"],
        ["predict", "m.ken", ROOT / "docs" / "images" / "page.jpg", "--device", "cuda"],
        ["export", "m.ken", "m.onnx"],
        ["export", "m.ken", "folder", "--encoder-only"],
        ["recipes"],
        ["train", "toy"],
        ["report", ".", "--out", "report"],
        ["adapt", "run", photos, photos],
        fails=True,
    )
    for refusal in refusals:
        assert "needs everken's full install" in refusal and refusal.count("\n") == 1
    assert not (tmp_path / "new.ken").exists()
    command = [*light_python, "-c", "import everken.estimator"]
    assert (
        "pip install scikit-learn" in subprocess.run(command, capture_output=True, text=True).stderr
    )
