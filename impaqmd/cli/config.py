"""`--config FILE.toml`: the options of any command, read from a file."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import App, ArgumentCollection, Token
from cyclopts.config import Dict

from impaqmd.errors import InputError
from impaqmd.options import check_spelling


@dataclass(frozen=True)
class Config:
    """Keys are option names. Those in a table named for a command apply to that command alone."""

    path: Path
    commands: Collection[str]

    def __call__(self, app: App, chain: tuple[str, ...], arguments: ArgumentCollection) -> None:
        """Give the file's values to the arguments that the command line left open."""
        options = self._options(chain[-1] if chain else "")
        by_name = {
            name.removeprefix("--").replace("-", "_"): argument
            for argument in arguments
            for name in argument.names
            if not name.isupper()
        }
        for key, value in list(options.items()):
            argument = by_name[self._checked_key(key, [*by_name])]
            if not isinstance(value, dict):
                continue
            if argument.children:
                for inner in value:
                    self._checked_key(f"{key}.{inner}", [*by_name])
            elif "Mapping" in str(argument.hint):  # A detector, say, is handed on as it is.
                del options[key]
                if not argument.has_tokens:
                    argument.append(Token(keyword=key, implicit_value=value))
            elif argument.hint == list[str] | None:  # Such as labels, as words NAME=VALUE.
                options[key] = [f"{name}={x}" for name, x in value.items()]
            else:
                raise InputError(f"{self.path}: {key} takes a value, not a table")
        Dict(options, source=str(self.path), use_commands_as_keys=False)(app, chain, arguments)

    def _checked_key(self, key: str, names: list[str]) -> str:
        if key.replace("-", "_") not in names:
            check_spelling([key], [*names, *self.commands], f"key in {self.path}:")
            raise InputError(f"{self.path}: write [{key}] above that command's options")
        return key.replace("-", "_")

    def _options(self, command: str) -> dict[str, Any]:
        try:
            content = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"{self.path} is not a TOML file: {error}") from None
        tables = {
            name: content.pop(name) for name in self.commands if isinstance(content.get(name), dict)
        }
        return content | tables.get(command, {})
