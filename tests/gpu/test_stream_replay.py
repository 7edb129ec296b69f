import pytest

from everken.research.recipes import plan_recipe
from everken.research.runs.execute import execute

BRIEF = ["datasets=toy-red,toy-blue", "steps=2", "batch=2", "width=4", "tests_per_turn=1"]
BRIEF += ["test_tasks=2", "turn_tasks=2", "monitor_tasks=2", "second_order=true", "noise=local"]


@pytest.mark.parametrize(
    ("method", "captures"), [("ftml", 1), ("bomvi-stiff", 1), ("algorithm-1", 1), ("tfs", 2)]
)
def test_a_meta_gradient_is_captured_without_waiting(pretend_gpu, tmp_path, method, captures):
    """TFS starts each stage from new tensors, which the first graph would not see."""
    plan = plan_recipe("stream-toy", None, [*BRIEF, f"method={method}", "cuda_graph=true"])
    execute(plan, None, tmp_path)
    assert pretend_gpu.captures == captures
