"""Starting the server."""

import os
import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType

import python_multipart  # noqa: F401  (missing, it would fail only at the first upload)
import uvicorn

from everken.classifier import Classifier
from everken.errors import EverkenError, cause, counted, option, warn
from everken.serve.app import create_app
from everken.serve.connections import Connection
from everken.serve.guard import is_loopback
from everken.serve.service import Service
from everken.sources.inputs import read_inputs

_GRACE_SECONDS = 3


class Server(uvicorn.Server):
    """On SIGTERM or Ctrl-C, requests in progress get a moment to finish, and no more.

    A thread cannot be interrupted, so the process simply ends. That is safe at any point: a change
    is one transaction, and is acknowledged only once it is on disk.
    """

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        deadline = threading.Timer(_GRACE_SECONDS, os._exit, [128 + sig])
        deadline.daemon = True
        deadline.start()
        super().handle_exit(sig, frame)


def run(
    classifier: Classifier,
    host: str,
    port: int,
    *,
    read_only: bool,
    show_examples: bool,
    thumbnails: bool,
    inbox: Sequence[Path],
    pictures: Sequence[Path],
    announce: Callable[[str], None],
) -> None:
    token = os.environ.get("EVERKEN_TOKEN", "").strip() or None
    service = Service(
        classifier,
        read_only=read_only,
        show_examples=show_examples,
        thumbnails=thumbnails,
        picture_folders=pictures,
    )
    if not (token or is_loopback(host) or service.open_to_all):
        otherwise = f", or {option('read_only')} to answer anyone" * service.public
        raise EverkenError(f"serving on {host} needs a bearer token in EVERKEN_TOKEN{otherwise}")
    if service.read_only and inbox:
        raise EverkenError(f"a read-only server cannot take {option('inbox')}")
    if service.public and pictures:
        raise EverkenError(f"a read-only server shows pictures only with {option('show_examples')}")
    if not (service.path.exists() if read_only else service.path.parent.is_dir()):
        raise EverkenError(f"{service.path}: no such {'model' if read_only else 'folder'}")
    for folder in pictures:
        if not folder.is_dir():
            raise EverkenError(f"{folder}: no such folder")
    service.warm_up()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise EverkenError(f"cannot listen on {host}, port {port}: {cause(error)}") from error
    # Accepted sockets inherit this; without it each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if inbox:
        _fill_inbox(service, inbox)
    shown = f"[{host}]" if ":" in host else host
    announce(f"http://{shown}:{listener.getsockname()[1]}")
    app = create_app(service, token)
    # The log of requests holds each visitor's address, and whatever they put in a URL.
    config = uvicorn.Config(app, http=Connection, ws="none", access_log=not service.read_only)
    Server(config).run([listener])


def _fill_inbox(service: Service, sources: Sequence[Path]) -> None:
    reading = service.reading("predict", every_row=True)
    added = service.inbox.add(read_inputs(list(sources), None, reading))
    if skipped := added.skipped:
        warn(f"left {counted(len(skipped), 'item')} out of the inbox, such as {skipped[0]}")
