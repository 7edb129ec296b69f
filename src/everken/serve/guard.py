"""Checks that come before any route: Host, Origin, token, body size and queue length."""

import hmac
import ipaddress
import re
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from everken.errors import cause
from everken.serve import limits

_TOKENLESS = re.compile(r"/?|/docs|/openapi\.json|/healthz|/page/.*")
_BULKY = re.compile(
    r"/v1/(predict|learn|lessons/[^/]+/\d+|require|suggest|sort|diff|verdict|plan|preview|inbox)/?"
)
_BLOCK_BYTES = 2**18
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """A request takes a place in the queue only while the server is working on it.

    Its body is first read to a temporary file, and its place is given up as the reply starts,
    so a client that stalls at either end keeps nobody else waiting.
    """

    def __init__(self, app: ASGIApp, token: str | None, public: bool) -> None:
        self.app, self.token, self.public = app, token, public
        self._queue: set[object] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        place = object()

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._queue.discard(place)
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        # The prefix under which another app or a proxy has mounted this one.
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        private = not _TOKENLESS.fullmatch(path)
        queued = private and path != "/metrics"
        limit = limits.BODY_BYTES if _BULKY.fullmatch(path) else limits.SMALL_BODY_BYTES
        with SpooledTemporaryFile(_BLOCK_BYTES) as body:
            try:
                self._check(Headers(scope=scope), private)
                await _read(Request(scope, receive), body, limit)
                if queued and len(self._queue) >= limits.QUEUE:
                    busy = f"{limits.QUEUE} requests are already waiting; try again shortly"
                    raise HTTPException(429, busy, {"Retry-After": "1"})
            except HTTPException as error:
                refusal = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
                return await refusal(scope, receive, send_marked)
            except ClientDisconnect:
                return None
            try:
                if queued:
                    self._queue.add(place)
                await self.app(scope, _replay(body, receive), send_marked)
            finally:
                self._queue.discard(place)

    def _check(self, headers: Headers, private: bool) -> None:
        host = headers.get("host", "").lower()
        # A page whose own name resolves to this machine would otherwise count as same-origin.
        local = is_loopback(re.sub(r":\d+$", "", host).strip("[]"))
        if not (local or self.token or self.public):
            raise HTTPException(403, "the Host is not local; set EVERKEN_TOKEN to serve others")
        if not private:
            return
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if foreign or ("origin" in headers and _authority(headers["origin"]) != host):
            raise HTTPException(403, "the Origin is another site")
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        if self.token and not (
            hmac.compare_digest(offered.encode("latin-1"), self.token.encode())
            and scheme.lower() == "bearer"
        ):
            raise HTTPException(401, "needs the bearer token", {"WWW-Authenticate": "Bearer"})


def _authority(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc.lower() or None
    except ValueError:
        return None


async def _read(request: Request, body: IO[bytes], limit: int) -> None:
    size = f"{limit // 2**20} MiB" if limit >= 2**20 else f"{limit // 2**10} KiB"
    too_big = HTTPException(413, f"the body is past the limit of {size}")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_big
    async for block in request.stream():
        if body.tell() + len(block) > limit:  # a chunked body declares no length
            raise too_big
        try:
            body.write(block)
        except OSError as error:
            raise HTTPException(503, f"the body cannot be stored ({cause(error)})") from error


def _replay(body: IO[bytes], receive: Receive) -> Receive:
    """The stored body, and then whatever the client does next."""
    size, more = body.tell(), True
    body.seek(0)

    async def receive_stored() -> Message:
        nonlocal more
        if not more:
            return await receive()
        block = body.read(_BLOCK_BYTES)
        more = body.tell() < size
        return {"type": "http.request", "body": block, "more_body": more}

    return receive_stored
