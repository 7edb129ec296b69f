"""The API, the page, health and metrics, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from anyio import to_thread
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError

from everken import __version__
from everken.errors import Conflict, EverkenError, NotFound, StorageError, TooLarge, printable
from everken.serve import limits, notes
from everken.serve.bodies import one_line
from everken.serve.guard import Guard
from everken.serve.metrics import Measured
from everken.serve.routes import ROUTERS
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


def create_app(service: Service, token: str | None = None) -> FastAPI:
    app = FastAPI(
        title="everken", version=__version__, docs_url=None, redoc_url=None, lifespan=_lifespan
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/page", _PageFiles(directory=_PAGE))
    app.add_middleware(Guard, token=token)
    app.add_middleware(Measured, metrics=service.metrics)

    @app.exception_handler(EverkenError)
    async def refuse(request: Request, error: EverkenError) -> Response:
        detail = printable(str(error).replace(str(service.path), service.path.name))
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 422)
        return JSONResponse({"detail": detail}, status)

    @app.exception_handler(ValidationError)
    @app.exception_handler(RequestValidationError)
    async def refuse_field(
        request: Request, error: ValidationError | RequestValidationError
    ) -> Response:
        return JSONResponse({"detail": one_line(error.errors())}, 422)

    @app.get("/", include_in_schema=False)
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

    @app.get("/healthz")
    def health() -> dict[str, str]:
        """200 while the model file can be read. Needs no token."""
        service.classifier.examples(limit=1)
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """Requests, latency, batches and model size, for Prometheus."""
        classes = service.classifier.classes
        service.metrics.classes.set(len(classes))
        service.metrics.examples.set(sum(classes.values()))
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
