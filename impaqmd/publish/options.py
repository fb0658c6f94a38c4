"""What `impaqmd export` takes. This file loads no heavy library, so that `--help` is instant."""

import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Literal

from impaqmd.errors import InputError
from impaqmd.options import CommandLine, Labelled, PathLike, Stored

_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq std main EOF INFINITY NAN NULL
"""  # The keywords of C++23, and other names that every program has.


@dataclass(frozen=True)
class ExportOptions(Labelled):
    """Write any result as LaTeX tables, a HEPData submission or a ROOT file.

    A reconstruction can also be a C++ header, which needs no library, and gives
    an event the class, percentile and weight that impaqmd predict gives it.

    Example:
      impaqmd export centrality -o centrality.h
      impaqmd export centrality -o classes.tex --errors apart
      impaqmd export compared -o hepdata.tar.gz
    """

    folder: Stored
    """The folder of any command, such as reconstruct, compare or flow."""
    output: Annotated[PathLike, CommandLine(Path, alias="-o")]
    """The file to write. Its suffix chooses the format: .h, .root, .tex or .tar.gz."""
    _: KW_ONLY
    errors: Literal["band", "apart", "total"] = "band"
    """What LaTeX and HEPData give: a number's 95% band where it has one, its statistical and
    systematic standard errors apart, or their total."""
    namespace: str = "impaqmd"
    """The header's C++ namespace. Two results in one source file need different ones."""
    overwrite: bool = False
    """Replace the output if it exists."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.namespace.split("::"):
            if name in _RESERVED.split() or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise InputError(
                    f"--namespace must be a free C++ name, such as run7::tracks: {name!r} is none"
                )
