"""The API, the page, health and metrics, put together."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError

from everken import __version__
from everken.errors import (
    BadExample,
    Conflict,
    EverkenError,
    NotFound,
    StorageError,
    TooLarge,
    printable,
)
from everken.serve import limits, notes
from everken.serve.bodies import one_line
from everken.serve.guard import Guard
from everken.serve.lessons import Uploads
from everken.serve.metrics import Measured
from everken.serve.routes import PUBLIC_ROUTERS, ROUTERS
from everken.serve.service import Service

_PAGE = Path(__file__).parent / "page"
_STATUS = {NotFound: 404, Conflict: 409, TooLarge: 413, StorageError: 503}
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _PageFiles(StaticFiles):
    """Python takes media types from Windows's registry, which may call a script plain text."""

    def file_response(self, full_path: Any, *arguments: Any, **named: Any) -> Response:
        return FileResponse(full_path, media_type=_MEDIA_TYPES.get(Path(full_path).suffix))


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    # More threads than the queue can fill, so that health checks never wait behind it.
    to_thread.current_default_thread_limiter().total_tokens = limits.QUEUE + 8
    with notes.diverting():
        yield
    app.state.service.inbox.stop_encoding()
    app.state.service.tuner.cancel()
    app.state.service.refitter.cancel()
    app.state.uploads.close()


def _without_particulars(error: EverkenError) -> Response:
    """Its own words may name a file, or quote what the model holds."""
    if isinstance(error, Conflict):
        return JSONResponse({"detail": "the model has no classes that it can predict"}, 409)
    logging.getLogger("uvicorn.error").error("%s", printable(str(error)))
    return JSONResponse({"detail": "the model cannot be used; the server's log says why"}, 503)


def create_app(service: Service, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="everken", version=__version__, docs_url=None, redoc_url=None, lifespan=_lifespan
    )
    app.state.service, app.state.uploads = service, Uploads(service)
    for router in PUBLIC_ROUTERS if service.public else ROUTERS:
        app.include_router(router)
    app.mount("/page", _PageFiles(directory=_PAGE))
    app.add_middleware(Guard, token=token, public=service.open_to_all)
    app.add_middleware(Measured, metrics=service.metrics)

    @app.exception_handler(EverkenError)
    async def refuse(request: Request, error: EverkenError) -> Response:
        if service.public and not isinstance(error, BadExample):
            return _without_particulars(error)
        detail = printable(str(error).replace(str(service.path), service.path.name))
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 422)
        return JSONResponse({"detail": detail}, status)

    @app.exception_handler(ValidationError)
    @app.exception_handler(RequestValidationError)
    async def refuse_field(
        request: Request, error: ValidationError | RequestValidationError
    ) -> Response:
        return JSONResponse({"detail": one_line(error.errors())}, 422)

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    def page() -> Response:
        # Named here, the modules load together, and not one level of imports at a time.
        links = (f'<link rel="modulepreload" href="page/{js.name}">' for js in _PAGE.glob("*.js"))
        html = (_PAGE / "index.html").read_text("utf-8")
        return HTMLResponse(html.replace("<!-- modules -->", "\n".join(links)))

    @app.get("/docs", include_in_schema=False)
    def docs() -> Response:
        environment = Environment(loader=PackageLoader("everken", "serve"), autoescape=True)
        template = environment.get_template("api.html")
        return HTMLResponse(template.render(api=app.openapi(), limits=limits))

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz")
    def health() -> dict[str, str | None]:
        """The model's revision, or 503 once its file is gone or unreadable. Needs no token."""
        if problem := service.health_problem():
            raise HTTPException(503, problem)
        return {"status": "ok", "revision": service.model.revision()}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Requests, latency, answers, batches and model size, for Prometheus."""
        service.metrics.follow(service.classifier.classes)
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
