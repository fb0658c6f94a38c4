"""The `impaqmd` command: it parses the words, runs a command, and reports a failure."""

import gc
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

import impaqmd
from impaqmd.cli.commands import COMMANDS, options_of
from impaqmd.cli.help import command_help, overview
from impaqmd.cli.parsing import UsageError, parse
from impaqmd.errors import ImpaqmdError
from impaqmd.version import __version__


def main(argv: Sequence[str | os.PathLike[str]] | None = None) -> None:
    """Run a command, such as `main(["info", "events.parquet"])`.

    A failure prints one line and raises `SystemExit`: with 2 for bad usage, otherwise with 1.
    """
    if argv is not None:
        return _run([str(word) for word in argv])
    gc.set_threshold(100_000)  # Imports make many objects and little garbage.
    # Arrow's own allocator keeps freed memory, so that streaming would not stay flat.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        return _run(sys.argv[1:])
    except KeyboardInterrupt as stop:
        _report("stopped", stop)
        # Dying of the signal tells a shell loop to stop too, and waits for no running kernel.
        number = signal.SIGTERM if signal.SIGTERM in stop.args else signal.SIGINT
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        sys.exit(128 + number)
    finally:
        gc.freeze()  # Nor need they be searched at the exit.


def _run(words: list[str]) -> None:
    try:
        _dispatch(words)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except ImpaqmdError as error:
        _fail(str(error), error, status=2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause, error)
    except MemoryError as error:
        _fail("out of memory", error)


def _dispatch(words: list[str]) -> None:
    if not words or {"--help", "-h"} & set(words):
        return print(command_help(words[0]) if words and words[0] in COMMANDS else overview())
    if "--version" in words:
        return print(__version__)
    (name, given), start = parse(words), time.monotonic()
    returned = getattr(impaqmd, COMMANDS[name].function or name)(**given)
    return print(options_of(name)(**given).message(returned, time.monotonic() - start).rstrip("\n"))


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _report(message: str, error: BaseException) -> None:
    parts = [message, *getattr(error, "__notes__", ())]
    print("impaqmd:", " ".join("; ".join(parts).split()), file=sys.stderr, flush=True)


def _fail(message: str, error: BaseException, status: int = 1) -> NoReturn:
    _report(f"error: {message}", error)
    sys.exit(status)
