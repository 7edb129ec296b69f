"""Ctrl-C ends a command promptly, whatever it is doing."""

import os
import signal
import socket
import threading
import time
from functools import cache

_GRACE_SECONDS = 4


@cache
def end_promptly_on_ctrl_c() -> None:
    """Python hears a signal only between its own steps, and one step of an encoder or of NumPy
    can last a minute. So a thread ends the process if it has not ended by itself. That is safe,
    since every write is all or nothing."""
    if threading.current_thread() is not threading.main_thread():
        return
    listening, ringing = socket.socketpair()
    ringing.setblocking(False)
    signal.set_wakeup_fd(ringing.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while listening.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(_GRACE_SECONDS)
        os._exit(130)

    threading.Thread(target=watch, daemon=True).start()
