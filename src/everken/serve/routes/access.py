"""How a route gets the service. One that changes anything must ask for a `Writer`."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from everken.serve.service import Service


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _writable(request: Request) -> Service:
    if request.app.state.service.read_only:
        raise HTTPException(403, "the server is read-only")
    return request.app.state.service


Reader = Annotated[Service, Depends(_service)]
Writer = Annotated[Service, Depends(_writable)]
