"""The store, for the threads of a Hermes process that serves many people at once."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from typing import Iterator

from ..request import Request
from ..store.reader import Store, open_store
from ..sync_script import profile_at

ONE_AT_A_TIME = threading.Lock()  # a second reader would have to work on a copy of the whole ledger


@contextmanager
def store_for(request: Request, home: str) -> Iterator[Store]:
    """It has the profile in `home` even if nothing else leads to that folder."""
    with ONE_AT_A_TIME, open_store(request.options, [profile_at(home, "Hermes")], request.timezone) as store:
        yield store
