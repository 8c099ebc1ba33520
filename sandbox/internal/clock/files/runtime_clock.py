"""Sets Python's date ahead, and ends its pending waits whenever the clock skips."""

from __future__ import annotations

import gc
import os
import sys
import time
from collections.abc import Callable

MONTH = 31 * 86400
STEP = 0.025
HERE = os.path.dirname(__file__)


class Loaded(Warning):
    """Named in PYTHONWARNINGS, which has this module imported."""


def read_skipped() -> int:
    return MONTH * os.stat(HERE + "/skips").st_size


with open(HERE + "/ahead", encoding="ascii") as file:
    ahead = int(file.read())
skipped = read_skipped()
real_time, real_monotonic, real_sleep = time.time, time.monotonic, time.sleep


def look() -> None:
    global skipped
    skipped = read_skipped()


def wait(seconds: float, step: Callable[[float], bool | None]) -> bool:
    """Take short steps until one succeeds, or the time has passed on the moved clock."""
    look()
    end = time.monotonic() + seconds
    while not step(max(0, min(STEP, end - time.monotonic()))):
        look()
        if time.monotonic() >= end:
            return False
    return True


class Builtin:
    """A function that, like the one that it replaces, is not bound when a class holds it."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        self.__name__, self.function = name, function

    def __call__(self, *args: object) -> object:
        return self.function(*args)


def patch_time() -> None:
    gmtime, localtime, ctime, strftime = time.gmtime, time.localtime, time.ctime, time.strftime

    def or_now(seconds: float | None) -> float:
        return time.time() if seconds is None else seconds

    def sleep(seconds: float) -> None:
        if seconds <= STEP:
            real_sleep(seconds)
        else:
            wait(seconds, real_sleep)

    replacements: dict[str, Callable[..., object]] = {
        "time": lambda: real_time() + ahead + skipped,
        "time_ns": lambda: int(time.time() * 1e9),
        "monotonic": lambda: real_monotonic() + skipped,
        "gmtime": lambda seconds=None: gmtime(or_now(seconds)),
        "localtime": lambda seconds=None: localtime(or_now(seconds)),
        "ctime": lambda seconds=None: ctime(or_now(seconds)),
        "strftime": lambda layout, moment=None: strftime(layout, moment or time.localtime()),
        "sleep": sleep,
    }
    for name, function in replacements.items():
        setattr(time, name, Builtin(name, function))


def patch_datetime() -> None:
    import datetime

    # The type itself is changed, since compiled libraries refuse a subclass in its place.
    methods = gc.get_referents(datetime.datetime.__dict__)[0]
    utc = datetime.timezone.utc  # noqa: UP017 (servers also run on Python before 3.11)
    methods["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
    methods["utcnow"] = classmethod(lambda cls: cls.fromtimestamp(time.time(), utc).replace(tzinfo=None))
    gc.get_referents(datetime.date.__dict__)[0]["today"] = classmethod(lambda cls: cls.fromtimestamp(time.time()))
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def patch_waits() -> None:
    import selectors
    import threading

    real_wait, real_select = threading.Event.wait, selectors.DefaultSelector.select

    def event_wait(self: threading.Event, timeout: float | None = None) -> bool:
        if timeout is None:
            return real_wait(self)
        return wait(timeout, lambda seconds: real_wait(self, seconds))

    def select(
        self: selectors.DefaultSelector, timeout: float | None = None
    ) -> list[tuple[selectors.SelectorKey, int]]:
        ready: list[tuple[selectors.SelectorKey, int]] = []

        def step(seconds: float) -> bool:
            ready.extend(real_select(self, seconds))
            return bool(ready)

        if timeout is None:
            ready = real_select(self)
            look()
        else:
            wait(timeout, step)
        return ready

    threading.Event.wait = event_wait  # type: ignore[method-assign]  # replacing them is the point
    selectors.DefaultSelector.select = select  # type: ignore[method-assign]


# The time module comes first, as the others keep its functions when they are imported.
patch_time()
patch_datetime()
patch_waits()
