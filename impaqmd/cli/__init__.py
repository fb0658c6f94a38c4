"""The `impaqmd` command: it parses the words, runs a command, and reports a failure."""

import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter

from impaqmd.cli.adapter import COMMANDS, command_function
from impaqmd.cli.config import Config
from impaqmd.cli.help import command_help, overview
from impaqmd.errors import ImpaqmdError, InputError
from impaqmd.version import __version__

_Word = Annotated[str, Parameter(allow_leading_hyphen=True)]


def main(argv: Sequence[str | os.PathLike[str]] | None = None) -> None:
    """Run a command, such as `main(["info", "events.parquet"])`.

    A failure prints one line and raises `SystemExit`: with 2 for bad usage, otherwise with 1.
    """
    if argv is not None:
        return _run([str(word) for word in argv])
    gc.set_threshold(100_000)  # Imports make many objects and little garbage.
    # Arrow's own allocator keeps freed memory, so that streaming would not stay flat.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for name in ("distributed.client", "asyncio"):
        logging.getLogger(name).disabled = True  # A lost Dask cluster is reported in one line.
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
    except CycloptsError as error:
        option = getattr(getattr(error, "argument", None), "name", "")
        named = option.strip("-").replace("-", "_") in str(error).replace("-", "_")
        _fail(str(error) if named else f"{option}: {error}", error, status=2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except ImpaqmdError as error:
        _fail(str(error), error)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause, error)
    except MemoryError as error:
        _fail("out of memory", error)


def _dispatch(words: list[str]) -> None:
    """The meta app takes --config, wherever it stands, and hands on the other words."""
    if {"--help", "-h"} & set(words):
        return print(command_help(words[0]) if words[0] in COMMANDS else overview())
    usual = Parameter(negative=(), consume_multiple=True)
    app = App(name="impaqmd", version=__version__, default_parameter=usual)
    app.meta.version_flags = ()

    @app.meta.default
    def frame(*words: _Word, config: Path | None = None) -> None:
        app.config = [*([Config(config, COMMANDS)] if config else []), _refuse_fractions]
        for name in COMMANDS:  # Only the command that is named is imported.
            app.command(command_function(name) if words[:1] == (name,) else _misplaced, name=name)
        return _call(app, list(words)) if words else print(overview())

    return _call(app.meta, words)


def _misplaced() -> NoReturn:
    raise InputError("the command must be the first word after impaqmd")


def _call(app: App, words: list[str]) -> None:
    command, arguments, _ = app.parse_args(words, print_error=False, exit_on_error=False)
    command(*arguments.args, **arguments.kwargs)


def _refuse_fractions(_app: App, _chain: tuple[str, ...], arguments: ArgumentCollection) -> None:
    """Cyclopts takes 1e6 for an integer, which is welcome, but would round 2.5."""
    for argument in arguments:
        if set(re.findall(r"\b(?:int|float|str)\b", str(argument.hint))) == {"int"}:
            for token in argument.tokens:
                whole = True
                with suppress(ValueError):  # Cyclopts reports what is no number at all.
                    whole = float(token.value).is_integer()
                if not whole:
                    raise InputError(f"{argument.name} takes whole numbers, not {token.value}")


def _interrupt(number: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def _report(message: str, error: BaseException) -> None:
    parts = [message, *getattr(error, "__notes__", ())]
    print("impaqmd:", " ".join("; ".join(parts).split()), file=sys.stderr, flush=True)


def _fail(message: str, error: BaseException, status: int = 1) -> NoReturn:
    _report(f"error: {message}", error)
    sys.exit(status)
