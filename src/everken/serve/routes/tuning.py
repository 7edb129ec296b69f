"""Routes that tune the encoder in the background. The model answers and learns meanwhile."""

from fastapi import APIRouter
from pydantic import Field

from everken.serve.bodies import Expectation, Strict
from everken.serve.routes.access import Reader, Writer, taking_only
from everken.serve.tuning import TuningJob
from everken.tune.clock import TuningProgress
from everken.tune.results import Tuning

router = APIRouter()


class Tune(Strict):
    minutes: float = Field(10, gt=0, le=24 * 60, description="It ends within this time.")
    message: str | None = Field(None, description="A note for the history.")


@router.post("/v1/tune")
def begin(service: Writer, body: Tune | None = None) -> TuningJob:
    """Start training the encoder on the model's examples. Photos need their original files."""
    asked, root = body or Tune.model_validate({}), next(iter(service.picture_folders), None)

    def tune(progress: TuningProgress) -> Tuning:
        with service.expecting(Expectation()):
            return service.classifier.tune(**asked.model_dump(), root=root, progress=progress)

    service.model.require_examples()
    return service.tuner.begin(tune)


@router.get("/v1/tune")
def progress(service: Reader) -> TuningJob:
    """How far the latest job has come, and in the end its result."""
    return service.tuner.job


@router.delete("/v1/tune", dependencies=taking_only())
def cancel(service: Writer) -> TuningJob:
    """Stop the job within a few seconds. The model stays as it is, and a later job resumes."""
    service.tuner.cancel()
    return service.tuner.job
