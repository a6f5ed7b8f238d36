"""End a command at once when it is interrupted or terminated, and leave no unfinished file."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from ssl_ppl.storage.files import remove_unfinished

_ENDING = [own for own in signal.Signals if own.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def ending_at_once() -> Iterator[None]:
    """Exit on a signal without waiting for compiled code to return, as Python would.

    Python writes the signal's number to a socket straight away, so another thread listens there.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [own for own in _ENDING if signal.getsignal(own) != signal.SIG_IGN]
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    threading.Thread(target=_listen, args=(receiver, numbers), daemon=True).start()
    with sender, ExitStack() as restore:
        restore.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sender.fileno()))
        for number in numbers:
            restore.callback(signal.signal, number, signal.signal(number, _end))
        yield


def _listen(receiver: socket.socket, numbers: list[signal.Signals]) -> None:
    with receiver:
        while received := receiver.recv(1):
            if received[0] in numbers:
                _end(received[0])


def _end(number: int, *_: object) -> NoReturn:
    """Exit abruptly, because an ordinary exit would wait for threads that are still compiling."""
    remove_unfinished()
    os._exit(128 + number)
