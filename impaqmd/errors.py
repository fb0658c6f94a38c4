"""The errors that a user can cause or cure, such as a damaged file. Each is one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class ImpaqmdError(Exception):
    """Base of our errors. The message is one line that names the cause and the cure."""


class InputError(ImpaqmdError, ValueError):
    """A setting or an input file that cannot be used."""


class FitError(ImpaqmdError, RuntimeError):
    """A spectrum that does not fix the result, or a fit that did not converge."""


MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ArithmeticError)
"""What Python raises when the contents of a file have another shape than its reader expects."""


@contextmanager
def refusing(
    message: str, errors: tuple[type[Exception], ...] = MISSHAPEN, *, with_cause: bool = True
) -> Iterator[None]:
    """Turn these `errors` into an `InputError` with this `message`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except errors as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        cause = f"it lacks the key {cause}" if type(error) is KeyError else cause
        raise InputError(f"{message}: {cause}" if with_cause else message) from None


def refuse_newer(where: object, stated: int, newest: int) -> None:
    if not stated <= newest:
        raise InputError(
            f"{where} has format {stated}, and this impaqmd reads up to {newest}: upgrade impaqmd"
        )
