"""The base install, in an environment of its own. This process has every extra."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from everken import Classifier, Text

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
def base(base_python, tmp_path):
    def base(*commands, fails=False):
        """Give what each command printed: its output or, if it `fails`, its error."""
        command = [*base_python, "-c", COMMANDS, json.dumps(commands, default=str)]
        results = json.loads(subprocess.check_output(command, cwd=tmp_path))
        assert [code for code, _, _ in results] == [int(fails)] * len(commands), results
        return [err if fails else out for _, out, err in results]

    return base


def answers(jsonl):
    return [(row["label"], row["probability"]) for row in map(json.loads, jsonl.splitlines())]


def expected(model, inputs):
    return [(p.label, pytest.approx(p.probability, abs=0.01)) for p in model.predict(inputs)]


def test_it_holds_none_of_the_heavy_packages(base_python):
    script = "import importlib.metadata as m; print(*(one.name for one in m.distributions()))"
    installed = set(subprocess.check_output([*base_python, "-c", script], text=True).split())
    heavy = {"torch", "transformers", "scikit-learn", "numba", "matplotlib", "pyarrow", "llvmlite"}
    assert "everken" in installed and not installed & heavy


def test_the_main_job_needs_no_option(base, data, tmp_path):
    for name in PRODUCTS:
        shutil.copytree(data / "grocery" / "train" / name, tmp_path / "photos" / name)
    new = [min((data / "grocery" / "test" / name).iterdir()) for name in PRODUCTS]
    _, _, printed, _ = base(
        ["learn", "shop.ken", "photos", "--shots", "3"],
        ["describe", "shop.ken", "Leek", "a long leek"],
        ["predict", "shop.ken", *new, "--format", "jsonl"],
        ["sort", "shop.ken", *new, "--out", "sorted"],
    )
    assert [label for label, _ in answers(printed)] == PRODUCTS
    assert answers(printed) == expected(Classifier(tmp_path / "shop.ken"), new)


def test_it_teaches_with_a_portable_folder_and_its_models_merge_with_others(
    base, portable_dinov2, data, tmp_path
):
    taught = [sorted((data / "grocery" / "train" / name).iterdir())[:3] for name in PRODUCTS]
    new = [min((data / "grocery" / "test" / name).iterdir()) for name in PRODUCTS]
    full = Classifier(tmp_path / "full.ken", encoder="dinov2")
    full.learn(taught[0], PRODUCTS[0])
    printed = base(
        ["learn", "base.ken", *taught[1], "--label", PRODUCTS[1], "--encoder", portable_dinov2],
        ["learn", "base.ken", *taught[2], "--label", PRODUCTS[2]],
        ["learn", "base.ken", new[0], "--label", "mistake"],
        ["forget", "base.ken", "--label", "mistake", "--yes"],
        ["merge", "both.ken", "base.ken", "full.ken"],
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
    full.merge(tmp_path / "base.ken")
    assert full.classes == dict.fromkeys(PRODUCTS, 3)
    for model in (full, Classifier(tmp_path / "both.ken")):
        assert answers(printed[5]) == expected(model, new)


def test_it_reads_text(base, data, tmp_path):
    full = Classifier(tmp_path / "full.ken", encoder="text")
    full.learn([Text("my card has not arrived"), Text("where is my new card")], "card")
    *_, printed = base(
        ["learn", "base.ken", "--text", "will it rain", "--label", "weather"],
        ["describe", "base.ken", "food", "recipes and cooking"],
        ["merge", "both.ken", "base.ken", "full.ken"],
        ["predict", "both.ken", "--text", "how do I bake bread", "--format", "jsonl"],
    )
    full.merge(tmp_path / "base.ken")
    assert answers(printed) == expected(full, Text("how do I bake bread"))
    assert full.predict(Text("how do I bake bread"))[0].top[0].label == "food"


def test_the_demo_and_every_head_run_there(base, photos, tmp_path):
    heads = ["pooled", "kernel", "gemcl", "gemcl-map", "prototype"]
    demo, *_ = base(
        ["demo"],
        *(["learn", f"{h}.ken", photos, "--encoder", "handwriting", "--head", h] for h in heads),
        *(["sort", f"{head}.ken", photos] for head in heads),
    )
    ours, theirs = (int(part.split()[-1]) for part in demo.splitlines()[-2].split("%")[:2])
    assert ours > 90 and theirs < 80
    assert (tmp_path / "everken-demo.png").exists()


def test_what_needs_an_extra_names_it_in_one_line(base, base_python, photos, tmp_path):
    Classifier(tmp_path / "m.ken", encoder="handwriting").learn(photos)
    (tmp_path / "rows.parquet").touch()
    needs = {
        "parquet": [["learn", "m.ken", "rows.parquet"]],
        "torch": [
            ["learn", "new.ken", photos, "--encoder", ROOT / "tests" / "fixtures" / "encoder-v1"],
            ["predict", "m.ken", ROOT / "docs" / "images" / "page.jpg", "--device", "cuda"],
            ["export", "m.ken", "m.onnx"],
        ],
        "research": [
            ["recipes"],
            ["train", "toy"],
            ["report", ".", "--out", "report"],
            ["adapt", "run", photos, photos],
        ],
    }
    for extra, commands in needs.items():
        for refusal in base(*commands, fails=True):
            assert f'pip install ".[{extra}]"' in refusal and refusal.count("\n") == 1
    assert not (tmp_path / "new.ken").exists()
    command = [*base_python, "-c", "import everken.estimator"]
    assert ".[sklearn]" in subprocess.run(command, capture_output=True, text=True).stderr
