"""Do a command's independent tasks side by side, one on each core."""

import argparse
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager


def add_jobs_option(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--jobs", type=int, metavar="N", help=f"{what} at a time (default: one on each core)"
    )


def n_jobs(args: argparse.Namespace) -> int:
    """How many processes the command may keep busy."""
    from joblib import effective_n_jobs

    if args.jobs == 0:
        raise ValueError("--jobs is 0. Give 1 or more.")
    # Another program that calls main may have threads of its own, which a fork would not survive.
    return effective_n_jobs(args.jobs or -1) if args.own_process else 1


@contextmanager
def started[T](tasks: Sequence[Callable[[], T]], n_workers: int) -> Iterator[Iterator[T]]:
    """The results, which workers find while the block goes on. Tasks and results must pickle.

    With no workers, each task runs when its result is asked for.
    """
    if not (n_workers and tasks):
        yield (task() for task in tasks)
        return
    # A forked worker need not import the libraries again. Only Linux's libraries allow it.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # idle pools of BLAS
    sys.stdout.flush()
    with ProcessPoolExecutor(n_workers, context) as pool:
        try:
            yield pool.map(_on_one_core, tasks)
        except BaseException as error:
            for worker in multiprocessing.active_children():
                worker.terminate()
            if isinstance(error, BrokenProcessPool):
                raise OSError(
                    "A worker process was stopped, probably for lack of memory. Try --jobs 1."
                ) from error
            raise


def _on_one_core[T](task: Callable[[], T]) -> T:
    from bayescal.core.threads import one_blas_thread

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command itself answers Ctrl-C
    with one_blas_thread:
        return task()
