"""The command line.

Each command is the module of its name in this package. Its docstring is the command's description,
``add_arguments(parser)`` declares its options and ``run(args)`` does the work. Only the chosen
command is imported, and it imports NumPy and the rest inside ``run``, so that help appears at once.
A command reports bad input by raising ``ValueError``, and may return another ``Status``.
"""

import argparse
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from enum import IntEnum
from importlib import import_module
from typing import NoReturn

from bayescal import __version__

COMMANDS = {
    "demo": "calibrate on the bundled meat spectra, to see it work",
    "inspect": "say what a file of spectra, or a model file, holds",
    "fit": "fit a calibration and save it",
    "predict": "predict new spectra, with intervals",
    "compare": "compare the models on your data, in one report",
    "validate": "test a calibration on independent samples",
    "decide": "give the probability that samples meet a specification",
    "monitor": "chart check samples and drift, and correct bias",
    "adapt": "fit a calibration to new conditions, from a few laboratory values",
    "transfer": "move a calibration to another instrument",
    "select": "choose the spectra most worth a laboratory value",
    "update": "add new laboratory values to a calibration",
    "export": "write a model to hand over, without its calibration data",
}


class Status(IntEnum):
    """The exit statuses. Two is that of a command line that cannot be parsed."""

    DONE = 0
    ERROR = 1
    #: Some spectra or files could not be predicted, and the rest were.
    SOME_FAILED = 3
    #: With ``--strict``: a failed validation, an alarm or a flag.
    ALARM = 4
    INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, from ``argv`` or as the whole process, and return its exit status."""
    if argv is not None:
        return _run(argv, own_process=False)
    # Otherwise the collector spends much of a short command on the libraries' own objects.
    gc.set_threshold(200_000)
    status = _run(sys.argv[1:], own_process=True)
    try:
        print(end="", flush=True)
    except OSError:
        # What a closed pipe or a full disk refused would be tried again at exit, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    return status


def _run(argv: Sequence[str], own_process: bool) -> int:
    words = list(argv) or ["--help"]
    args = _parser(words[0]).parse_args(words)
    args.own_process = own_process
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Not every console can show every id, but a file or a pipe must get it whole.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    try:
        # With --json, standard output holds the JSON alone, and the sentences go beside warnings.
        args.json_stream = sys.stdout
        sentences = sys.stderr if getattr(args, "json", False) else sys.stdout
        with warnings.catch_warnings(), redirect_stdout(sentences):
            warnings.showwarning = _show_warning
            status = args.run(args) or Status.DONE
        print(end="", flush=True)
    except BrokenPipeError:
        status = Status.ERROR
    except (ValueError, OSError, MemoryError) as error:
        text = re.sub(r"^\[Errno \d+\] ", "", str(error)) or "There is not enough memory."
        print(f"bayescal {args.command}: error: {text}", file=sys.stderr)
        status = Status.ERROR
    except KeyboardInterrupt:
        print(f"bayescal {args.command}: interrupted", file=sys.stderr)
        status = Status.INTERRUPTED
    return int(status)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the list of all options, under which the one line that matters is lost."""
        self.exit(2, f"{self.prog}: error: {message}\nRun '{self.prog} --help' for the options.\n")


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="bayescal",
        description="Bayesian calibration of near-infrared spectra.",
        epilog="Run 'bayescal COMMAND --help' for a command's options.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"bayescal {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, suggest_on_error=True)
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser


def _show_warning(message: Warning | str, *_where: object, **_more: object) -> None:
    print(f"warning: {message}", file=sys.stderr)
