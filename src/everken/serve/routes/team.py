"""Routes by which the page learns how things stand, and takes back what its person did."""

from fastapi import APIRouter
from pydantic import Field

from everken.results import Change
from everken.serve import limits, taking_back
from everken.serve.bodies import Strict
from everken.serve.holdings import Holding, holdings
from everken.serve.routes.access import Reader, Writer

router = APIRouter()


class Ids(Strict):
    ids: list[str] = Field(max_length=8 * limits.ROWS, description="Of examples or findings.")


class TakingBack(Strict):
    action: str | None = Field(None, description="Its token. By default, this tab's last.")
    redo: bool = Field(False, description="Do it again, after it was taken back.")


class Listed(Strict):
    id: int
    time: str = Field(description="As the history gave it.")


@router.post("/v1/holdings")
def standing(body: Ids, service: Reader) -> dict[str, Holding]:
    """Where each of some examples stands now."""
    inbox, declined = service.inbox.folder.contents(), service.inbox.declined()
    with service.history() as history:
        return holdings(history, inbox, declined, body.ids)


@router.post("/v1/actions/undo")
def take_back(body: TakingBack, service: Writer) -> taking_back.TakenBack:
    """Take back something that this tab did to the model or the inbox, whole or not at all."""
    return taking_back.take_back(service, body.action, body.redo)


@router.post("/v1/history/undo")
def undo(body: Listed, service: Writer) -> Change:
    """Like `/v1/undo`, but refused where the class that a change created would stay."""
    return taking_back.undo(service, body.id, body.time)
