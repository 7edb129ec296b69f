"""A model as an ONNX graph, and an evaluation as a page."""

from pathlib import Path

from everken.classifier import Classifier
from everken.errors import EverkenError
from everken.export.page import write_report

__all__ = ["export_onnx", "write_report"]


def export_onnx(classifier: Classifier, path: Path | str) -> None:
    """Write one graph from pixels, tokens or embeddings to `probabilities` and `familiarity`."""
    path = Path(path)
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise EverkenError(f"{path}: the export must end in .onnx, in a folder that exists")
    fitted, spec = classifier.model.fitted(), classifier.intake.spec()
    assert spec is not None
    from everken.export.graph import write_graph

    write_graph(
        fitted, classifier.intake.choice.open(spec), classifier.info()["descriptions"], path
    )
