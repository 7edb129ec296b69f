"""How a route gets the service. One that changes anything must ask for a `Writer`."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.params import Depends as Dependency

from everken.errors import printable
from everken.serve.callers import admit
from everken.serve.service import Service


async def _service(request: Request) -> Service:
    admit(request.headers)
    return request.app.state.service


async def _writable(request: Request) -> Service:
    if request.app.state.service.read_only:
        raise HTTPException(403, "the server is read-only")
    return await _service(request)


Reader = Annotated[Service, Depends(_service)]
Writer = Annotated[Service, Depends(_writable)]


def taking_only(*names: str) -> list[Dependency]:
    """For a route that erases. Whatever else is sent may have been meant to narrow that down."""

    async def check(request: Request, _: Writer) -> None:
        given = [name for name, _ in request.query_params.multi_items()]
        for name in given:
            if name not in names:
                raise HTTPException(422, f"{printable(name)}: this route has no such parameter")
            if given.count(name) > 1:
                raise HTTPException(422, f"{name}: give it once")
        if await request.body():
            raise HTTPException(422, "this route takes no body")

    return [Depends(check)]
