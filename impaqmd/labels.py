r"""The user's names for columns, as `--label` gives them.

A label is text as Matplotlib reads it: mathematics stands between dollar signs, and `\$` is a
dollar sign itself. Any other text of a user's goes through `literal` first.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

from impaqmd.errors import InputError, refusing
from impaqmd.files.names import matches

_DOLLAR = re.compile(r"(?<!\\)\$")
_UNIT = re.compile(r"(.*?)\s*\[([^][]*)\]")  # It ends a label, in square brackets.
_ENERGY = re.compile(r"[kMGT]eV")
_ACTIVE = re.compile(r"\\text\s*\{[^}]*\\|\^\^|(?<!\\)[%#&]")
"""What Matplotlib would merely draw within mathematics, but LaTeX would act on."""


class Labels(dict[str, str]):
    """The label of each column. Call it for the title of an axis, or for a legend's entry.

    >>> Labels.of("et=$E_T$")("et", "MeV")
    '$E_T$ [MeV]'
    """

    @cached_property
    def used(self) -> set[str]:
        """The columns whose labels were asked for."""
        return set()

    @classmethod
    def of(cls, given: Mapping[str, str] | Sequence[str] | None) -> Self:
        """From a dictionary, or from words of the form COLUMN=TEXT."""
        with refusing(f"--label takes COLUMN=TEXT, not {given!r}", with_cause=False):
            words = [given] if isinstance(given, str) else given or ()
            pairs = (
                given.items() if isinstance(given, Mapping) else [x.split("=", 1) for x in words]
            )
            labels = cls({column.strip(): " ".join(text.split()) for column, text in pairs})
        for column in labels:
            for text in labels.name_and_unit(column):
                _check_mathematics(column, text)
        return labels

    def __call__(self, column: str, unit: str = "", default: str = "") -> str:
        name, unit = self.name_and_unit(column, unit, default)
        return f"{name} [{unit}]" if unit else name

    def name_and_unit(self, column: str, unit: str = "", default: str = "") -> tuple[str, str]:
        """The user's, or else the `default` label or the column's name, and the stated `unit`."""
        keys = [column] if column in self else [key for key in self if matches(key, [column])]
        self.used.update(keys)
        text = self[keys[0]] if keys else ""
        parts = _UNIT.fullmatch(text)
        name, own_unit = parts.groups() if parts else (text, literal(unit))
        stated, claimed = _ENERGY.findall(unit), _ENERGY.findall(own_unit)
        if stated and claimed and stated != claimed:
            raise InputError(f"{column} is in {unit}, and --label converts nothing: keep that unit")
        return name or default or literal(column), own_unit


def literal(text: str) -> str:
    """A user's text as a label, so that none of it is read as mathematics."""
    return text.replace("$", r"\$")


def pieces(label: str) -> list[tuple[str, bool]]:
    """The parts of a label in turn, each with whether it is mathematics."""
    parts = enumerate(_DOLLAR.split(label))
    return [(part, True) if k % 2 else (part.replace(r"\$", "$"), False) for k, part in parts]


def _check_mathematics(column: str, label: str) -> None:
    """Matplotlib knows no command that reads or defines anything, so what it accepts is safe."""
    if len(parts := pieces(label)) == 1:
        return
    from matplotlib.mathtext import MathTextParser

    with refusing(f"the --label of {column} is not mathematics that can be drawn"):
        if parts[-1][1]:
            raise ValueError(r"a $ is not closed; write \$ for a dollar sign")
        if any(_ACTIVE.search(part) for part, is_mathematics in parts if is_mathematics):
            raise ValueError(r"put %, #, & and commands outside of \text and of the $ signs")
        MathTextParser("path").parse(label)
