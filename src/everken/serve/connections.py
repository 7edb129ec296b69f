"""Hanging up on clients that stall, which would otherwise use up the process's descriptors."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from everken.serve import limits

_CROWDED_SECONDS = 2
_PROGRESS_BYTES = 1024


class Connection(H11Protocol):
    """uvicorn's HTTP, which by itself waits for ever for a request, or for a reply to be read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._stalled_seconds = self._received = self._unsent = 0
        self._watch = self.loop.call_later(1, self._check)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def resume_writing(self) -> None:
        self._stalled_seconds = 0
        super().resume_writing()

    def shutdown(self) -> None:
        """The server is stopping, and will not wait for the rest of an upload."""
        if self.conn.their_state is h11.SEND_BODY:
            self.transport.abort()
        else:
            super().shutdown()

    def _check(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        waiting = unsent or self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        if not waiting or unsent != self._unsent or self._received >= _PROGRESS_BYTES:
            self._stalled_seconds, self._received, self._unsent = 0, 0, unsent
        else:
            self._stalled_seconds += 1
        crowded = len(self.connections) > limits.CROWD
        if self._stalled_seconds >= (_CROWDED_SECONDS if crowded else limits.STALL_SECONDS):
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(1, self._check)
