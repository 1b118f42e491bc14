"""Ctrl-C and SIGTERM stop a command at any moment, quietly and after it has cleaned up."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_IS_POSIX = sys.platform != "win32"
_REPEAT_SECONDS = 0.1


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def end_at_once_on_ctrl_c() -> None:
    """For start-up and shutdown, when there is nothing to clean up."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def stoppable() -> Iterator[None]:
    """After either signal the block ends with `Stopped`, whatever it makes of the exception."""
    received: list[int] = []
    earlier: dict[int, Any] = {}
    report_unraisable, owner = sys.unraisablehook, os.getpid()

    def insist(*_: object) -> None:
        # Finalisers and imports can swallow an exception. Clean-up runs while one is handled.
        if sys.exception() is None:
            raise Stopped(received[0])

    def stop(number: int, _: object) -> None:
        if os.getpid() != owner:
            # A user's model has forked, and its process has nothing of ours to clean up.
            sys.exit(128 + number)
        received.append(number)
        sys.unraisablehook = lambda _: None
        if _IS_POSIX and len(received) == 1:
            earlier[signal.SIGALRM] = signal.signal(signal.SIGALRM, insist)
            signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS, _REPEAT_SECONDS)
        raise Stopped(number)

    try:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) is not signal.SIG_IGN:
                    earlier[number] = signal.signal(number, stop)
        yield
    finally:
        if received and _IS_POSIX:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for taken, handler in earlier.items():
            signal.signal(taken, handler)
        if received:
            sys.unraisablehook = report_unraisable
            raise Stopped(received[0])


@contextmanager
def ctrl_c_postponed() -> Iterator[None]:
    """Processes that start in this block never get Ctrl-C; this one gets it afterwards."""
    if not _IS_POSIX:
        yield
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
