import re

import pytest

from everken.errors import EverkenError
from everken.research.episodic.report import _marker
from everken.research.recipes import plan_recipe
from everken.research.reports import report_text, write_report
from everken.research.runs.execute import execute
from everken.research.runs.results import Results


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture
def study(train, tiny, runs):
    def run(recipe, *changes):
        result = train(runs / recipe, f"base={tiny}", *changes, recipe=recipe)
        page = write_report([runs / recipe], runs.parent / "report")
        plots = re.findall(r"\]\((.+\.png)\)", page.read_text(encoding="utf-8"))
        assert all((page.parent / plot).stat().st_size > 5000 for plot in plots)
        return result, page.read_text(encoding="utf-8")

    return run


def test_studies_share_encoders_and_agree_with_their_runs(study, runs):
    methods, page = study("methods")
    assert len(methods["runs"]) == 11
    assert "| PGLR/Norm |" in page
    heads, _ = study("heads", "episodes=6")
    assert not (runs / "heads" / "gemcl").exists()
    own = {c["head"]: c["accuracy"] for c in heads["cells"] if c["head"] == c["extractor"]}
    assert own == {name: methods["runs"][name]["accuracy"] for name in heads["settings"]["heads"]}


def test_gemcl_is_the_same_continual_or_shuffled(study):
    result, page = study("rates", "epochs=2")
    assert len(result["cells"]) == 24
    assert len({c["accuracy"] for c in result["cells"] if c["extractor"] == "gemcl"}) == 1
    assert "Tuned i.i.d., tested continual" in page


@pytest.mark.parametrize(
    ("recipe", "points"), [("ways", [2, 5]), ("shots", [1, 2, 5]), ("first-class", [1, 2, 5])]
)
def test_curves_go_as_far_as_the_classes_allow(study, recipe, points):
    result, _ = study(recipe, "episodes=2")
    assert [cell["points"] for cell in result["cells"]] == [points] * 6


def test_the_estimators_are_tuned_and_reported(train, tiny, runs):
    recipe = tiny.with_name("own-priors.toml")
    recipe.write_text(
        'experiment = "priors"\ndefault_scale = "small"\nepisodes = 2\n'
        '[variants.mine]\nbase = "tiny.toml"\n'
    )
    result = train(runs / "priors", recipe=recipe)
    assert [set(c["tuned"]) for c in result["cells"]] == [set(), set(), {"low", "high"}, {"factor"}]
    assert sum(result["variances"]["mine"]["shares"]) == pytest.approx(1, abs=1e-3)
    assert "Filtering" in write_report([runs / "priors"], runs / "out").read_text(encoding="utf-8")


def test_pglr_forgets_less_than_mtlr_on_the_toy(tmp_path):
    result = execute(plan_recipe("toy", None, ["datasets=3", "rates=1"]), None, tmp_path / "run")
    final = {cell["head"]: cell["accuracy"][-1] for cell in result["cells"]}
    assert final["gemcl"] > final["pglr"] > final["mtlr"]
    write_report([tmp_path / "run"], tmp_path)
    assert (tmp_path / "toy-1.png").exists()


def test_a_studys_mistake_is_refused_before_any_training(train, tiny, tmp_path):
    with pytest.raises(EverkenError, match="nearest is 'pglr'"):
        train(tmp_path / "run", f"base={tiny}", "heads=gemcl,pgl", recipe="heads")
    assert not (tmp_path / "run").exists()


def test_committed_results_report_beside_the_published_figures(request, tmp_path):
    results = Results(request.config.rootpath / "results" / "gemcl")
    names = "small/methods-omniglot-28-seed-0", "untuned/oml-fresh-layer-seed-0"
    page = report_text([results.get(name) for name in names], tmp_path)
    assert re.search(r"\| GeMCL \|.*\| 86.9; 84.4 at 28 px \|", page)
    assert re.search(r"\| PGLR \|.*\| 72.8 \|", page)
    assert "| OML, fresh hidden layer |" in page


@pytest.mark.parametrize(
    ("backbone", "size", "marked"),
    [("conv4", 28, 84.4), ("conv4", 84, 86.9), ("conv4-lean", 28, 86.9)],
)
def test_a_plot_marks_the_papers_network_with_its_figure_at_that_size(backbone, size, marked):
    data = {"name": "omniglot", "size": size}
    settings = {"method": "gemcl", "backbone": {"name": backbone}, "data": data}
    assert _marker({"settings": settings, "episodes": {"ways": 600, "shots": 15}}) == marked
