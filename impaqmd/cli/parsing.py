"""From the words of a command line, and any `--config FILE.toml`, to a function's options."""

import tomllib
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NoReturn

from impaqmd.cli.commands import COMMANDS, Option, command_options
from impaqmd.errors import InputError, refusing
from impaqmd.options import build, check_spelling

# The conversions that are tried in turn on a word, for each type of option.
_READERS: dict[Any, list[Any]] = {int: [int, float], float: [float], Path: [Path]}


class UsageError(InputError):
    """Words that make no command."""


class _Parser(ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False, argument_default=SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message.removeprefix("argument "))


def parse(words: list[str]) -> tuple[str, dict[str, Any]]:
    """The command and its options. The class of options is left to check their values."""
    frame = _Parser()
    frame.add_argument("--config", type=Path, default=None)
    shared, words = frame.parse_known_args(words)
    command, *words = words or [""]
    if command.startswith("-") or not command:
        raise UsageError("the command must be the first word after impaqmd")
    check_spelling([command], COMMANDS, "command", UsageError)
    options = command_options(command)
    given = _configured(shared.config, command, options) if shared.config else {}
    given |= _typed(words, options)
    for x in options:
        if x.is_required and x.name not in given:
            missing = x.name.upper().strip("_") if x.is_argument else x.flags[0]
            raise UsageError(f"{command} needs {missing}: see impaqmd {command} --help")
    return command, {x.name: _value(x, given[x.name]) for x in options if x.name in given}


def _typed(words: list[str], options: list[Option]) -> dict[str, Any]:
    """The words that belong to each option."""
    parser = _Parser()
    parser.add_argument("bare words", nargs="*", default=[])
    for x in options:
        count: Any = "+" if x.is_list else len(x.items)
        parser.add_argument(*x.flags, dest=x.name, action="extend", nargs=count)
    switches = [flag for x in options if x.items == (bool,) for flag in x.flags]
    words = [f"{word}=true" if word in switches else word for word in words]
    found, unknown = parser.parse_known_intermixed_args(words)
    check_spelling(unknown, [flag for x in options for flag in x.flags], "option", UsageError)
    given, bare = vars(found), vars(found).pop("bare words")
    for x in options:
        if x.is_argument and x.name not in given and bare:
            given[x.name], bare = (bare, []) if x.is_list else (bare[:1], bare[1:])
    if bare:
        raise UsageError(f"no option takes the word {bare[0]!r}")
    return given


def _configured(path: Path, command: str, options: list[Option]) -> dict[str, Any]:
    """The same from a file. Keys in a table that is named for a command apply to that alone."""
    with refusing(f"{path} is not a TOML file"):
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    tables = {name: content.pop(name) for name in COMMANDS if isinstance(content.get(name), dict)}
    by_key = {flag.lstrip("-").replace("-", "_"): x for x in options for flag in x.flags}
    given = {}
    for key, value in (content | tables.get(command, {})).items():
        if not (option := by_key.get(key.replace("-", "_"))):
            check_spelling([key], [*by_key, *COMMANDS], f"key in {path}:")
            raise InputError(f"{path}: write [{key}] above that command's options")
        if not isinstance(value, dict):
            value = list(map(str, value if isinstance(value, list) else [value]))
        elif option.is_list:  # Such as labels.
            value = [f"{name}={x}" for name, x in value.items()]
        elif option.kinds[1:] and is_dataclass(option.kinds[1]):  # A force.
            inner = {name.replace("-", "_"): x for name, x in value.items()}
            value = build(option.kinds[1], inner, f"key of {key}")
        elif Mapping not in option.kinds:  # A detector is handed on as it is.
            raise InputError(f"{path}: {key} takes a value, not a table")
        given[option.name] = value
    return given


def _value(option: Option, words: Any) -> Any:
    if not isinstance(words, list):
        return words
    if not option.is_list and len(words) != len(option.items):
        count = "two values" if option.items[1:] else "one value"
        raise UsageError(f"{option.flags[0]} takes {count}, and was given {len(words)}")
    values = [_read(word, option.items[0]) for word in words]
    return values if option.is_list or option.items[1:] else values[0]


def _read(word: str, kind: Any) -> Any:
    """A word as this type, or as it is if it cannot be one. A whole number may be written 1e6."""
    if kind is bool:
        return {"true": True, "false": False}.get(word.lower(), word)
    for convert in _READERS.get(kind, []):
        with suppress(ValueError):
            return convert(word)
    return word
