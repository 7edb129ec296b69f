"""Clients that stall or send too much, and stopping the server."""

import json
import signal
import socket
import sqlite3
import tracemalloc
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from everken.serve import limits
from everken.serve.sizing import check_size

LESSON = {"embeddings": [[0.0, 1.0], [1.0, 0.0]], "labels": ["up", "right"]}
HEAD = b"POST /v1/learn HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HALF_AN_UPLOAD = HEAD + b"Content-Length: 999\r\n\r\n{"


def begin(url, words):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=120)
    connection.sendall(words)
    return connection


def test_stalled_clients_hold_no_place_and_a_crowd_of_them_is_dropped(live, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 3600)
    url = live(encoder=None).url
    with ExitStack() as stack:
        halves = [HALF_AN_UPLOAD] * (limits.QUEUE + 6) + [HEAD, b""] * 10
        stalled = [stack.enter_context(begin(url, half)) for half in halves]
        assert httpx.post(f"{url}/v1/learn", json=LESSON, timeout=120).status_code == 200
        with suppress(ConnectionResetError):
            assert stalled[0].recv(1) == b""


def test_a_lone_stalled_client_is_dropped_in_the_end(live, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 1)
    with begin(live().url, HALF_AN_UPLOAD) as stalled, suppress(ConnectionResetError):
        assert stalled.recv(1) == b""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_server_whose_requests_never_would(serve, tmp_path, stop):
    url, server = serve(tmp_path / "m.ken")
    httpx.post(f"{url}/v1/learn", json=LESSON, timeout=120)
    body = json.dumps(LESSON).encode()
    whole = HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
    with closing(sqlite3.connect(tmp_path / "m.ken", isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with begin(url, HALF_AN_UPLOAD), begin(url, whole):
            assert httpx.get(url, timeout=120).status_code == 200
            server.send_signal(stop)
            assert server.wait(120) in (128 + stop, -stop)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"embeddings": [' + b"[0]," * 10**6 + b"[0]]}", "1024 embeddings"),
        (b'{"embeddings": [[' + b"0," * 10**6 + b"0]]}", "wider"),
        (b'{"texts": [' + b'"a",' * 10**6 + b'"a"]}', "1024 texts"),
        (b"[" + b"{}," * 10**6 + b"{}]", "limit"),
    ],
    ids=["rows", "width", "texts", "objects"],
)
def test_an_oversized_body_is_refused_without_being_parsed(body, cause):
    tracemalloc.start()
    with pytest.raises(HTTPException, match=f"413.*{cause}"):
        check_size(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(body) / 10


@given(st.text('[]{},:"\\ a', max_size=12), st.sampled_from([None, 1]))
def test_the_limit_on_rows_is_exact_whatever_the_strings_hold(text, indent):
    def body(rows, texts):
        fields = {"labels": [text] * texts, "label": text, "embeddings": [[1, 2]] * rows}
        return json.dumps(fields, indent=indent).encode()

    check_size(body(limits.ROWS, limits.ROWS))
    for too_many in (body(limits.ROWS + 1, 1), body(1, limits.ROWS + 1)):
        with pytest.raises(HTTPException):
            check_size(too_many)
