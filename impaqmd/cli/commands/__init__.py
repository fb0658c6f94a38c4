"""The commands.

Command NAME is the function NAME in the file NAME.py here. Its signature gives the options and its
docstring the help. It imports what it runs inside its body, so that `--help` is instant.
"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Output = Annotated[Path, Parameter(alias="-o")]
"""The type of every command's `output` option."""
