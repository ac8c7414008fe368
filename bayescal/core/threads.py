"""Change what belongs to the whole process, such as BLAS's threads, safely from many threads."""

import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ContextDecorator, ExitStack, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# NumPy and SciPy each bring a thread pool. On matrices smaller than this, the two pools spend
# longer waiting on each other than they save.
_SMALLEST_THREADED = 1000


class Shared(ContextDecorator):
    """A context that the first thread to arrive enters, and the last to leave exits.

    If each thread saved and restored a setting, one would restore what another had changed.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context, self._entered = context, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *_error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._entered.close()


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - its BLAS must be loaded to be found

    return ThreadpoolController()


one_blas_thread = Shared(lambda: _controller().limit(limits=1, user_api="blas"))
#: Around work that may run in threads. The libraries' own ``catch_warnings`` blocks overlap there,
#: and would leave their filters behind.
warning_filters_kept = Shared(warnings.catch_warnings)


def blas_threads_for(order: int) -> AbstractContextManager[Any]:
    """A context for factorising matrices of this order."""
    return nullcontext() if order >= _SMALLEST_THREADED else one_blas_thread
