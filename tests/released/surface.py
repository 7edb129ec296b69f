"""The public names, arguments, flags and routes of whichever everken is installed."""

import dataclasses
import inspect
import json
from importlib import import_module

CALLABLES = {
    "everken": [
        "Classifier",
        *(f"Classifier.{verb}" for verb in ("learn", "predict", "evaluate", "audit", "embed")),
        *(f"Classifier.{verb}" for verb in ("forget", "relabel", "rename", "merge", "set_head")),
        *(f"Classifier.{verb}" for verb in ("save", "examples", "info")),
    ],
    "everken.export": ["export_onnx", "write_report"],
    "everken.estimator": [
        "ContinualClassifier",
        *(f"ContinualClassifier.{verb}" for verb in ("fit", "partial_fit", "predict")),
        "ContinualClassifier.predict_proba",
        "PhotoEncoder",
        "PhotoEncoder.transform",
    ],
    "everken.research.stream.trained": [
        "TrainedRun",
        *(f"TrainedRun.{verb}" for verb in ("begin_stage", "tasks", "observe", "adapt")),
    ],
    "everken.research.episodic.gradient_heads": ["RowHead"],
}


def plain(value):
    def convert(thing):
        return dataclasses.asdict(thing) if dataclasses.is_dataclass(thing) else str(thing)

    return json.loads(json.dumps(value, default=convert))


def python():
    found = {}
    for module, names in CALLABLES.items():
        for name in names:
            thing = import_module(module)
            for part in name.split("."):
                thing = getattr(thing, part)
            found[f"{module}.{name}"] = {
                p.name: {
                    "place": None if p.kind is p.KEYWORD_ONLY else place,
                    "required": p.default is p.empty and p.kind is not p.VAR_POSITIONAL,
                    "default": None if p.default is p.empty else p.default,
                }
                for place, p in enumerate(inspect.signature(thing).parameters.values())
                if p.kind is not p.VAR_KEYWORD
            }
    return plain(found)


def commands():
    from typer.main import get_command

    from everken.cli.app import app

    found = {}
    for name, command in get_command(app).commands.items():
        arguments = [p for p in command.params if not p.opts[0].startswith("-")]
        found[name] = {
            f"argument {arguments.index(p)}" if p in arguments else flag: {
                "required": p.required,
                "default": p.default,
            }
            for p in command.params
            for flag in (*p.opts, *p.secondary_opts)
        }
    return plain(found)


def routes(app):
    return {
        f"{method.upper()} {path}": {
            p["name"]: {"required": p["required"], "default": p["schema"].get("default")}
            for p in operation.get("parameters", ())
        }
        for path, methods in app.openapi()["paths"].items()
        for method, operation in methods.items()
    }


def answers(model, queries):
    return [prediction.to_dict() for prediction in model.predict(queries, top=9, explain=2)]
