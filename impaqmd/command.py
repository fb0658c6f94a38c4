"""A public function made from a class of options, so that it takes all that its command takes."""

import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import wraps
from inspect import Parameter
from operator import call
from typing import Any, ParamSpec, TypeVar, cast

from docstring_parser.attrdoc import AttributeDocstrings

from impaqmd.errors import FitError, InputError
from impaqmd.options import Checked, FolderOutput, bare_type, build

Arguments = ParamSpec("Arguments")
SomeOptions = TypeVar("SomeOptions", bound=Checked)
Returned = TypeVar("Returned")
_LAST = "label", "figures", "output", "overwrite"


class RejectedFit(FitError):
    """A fit that ran, but cannot be used. Its `result` shows why."""

    def __init__(self, result: Any) -> None:
        super().__init__(result.status)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)


def command(
    kind: Callable[Arguments, SomeOptions],
) -> Callable[[Callable[[SomeOptions], Returned]], Callable[Arguments, Returned]]:
    """Turn a function of one options object into one that takes the fields of its class, `kind`.

    With a `FolderOutput`, the folder is checked before the work, and the report is then saved.
    """
    taken = parameters(kind)
    positional = [x.name for x in taken if x.kind is not Parameter.KEYWORD_ONLY]

    def decorate(function: Callable[[SomeOptions], Returned]) -> Callable[Arguments, Returned]:
        @wraps(function)
        def public(*values: Any, **named: Any) -> Returned:
            given = dict(zip(positional, values, strict=False))
            if len(values) > len(positional) or given.keys() & named.keys():
                after = f" after {positional[-1]}" if positional else ""
                raise InputError(f"{function.__name__} takes its options{after} by name, each once")
            options = build(kind, given | named, "option")
            return (_report if isinstance(options, FolderOutput) else call)(function, options)

        returns = inspect.signature(function).return_annotation
        shown = [x.replace(annotation=bare_type(x.annotation)) for x in taken]
        cast(Any, public).__signature__ = inspect.Signature(shown, return_annotation=returns)
        if function.__doc__:  # python -OO drops it.
            public.__doc__ = _with_arguments(function.__doc__, kind)
        return public

    return decorate


def settings_first(kind: type) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Let a command's function begin with an object of this `kind`, which its options amend."""

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        @wraps(function)
        def public(settings: Any = None, /, **options: Any) -> Returned:
            if not isinstance(settings, kind | None):
                raise InputError(f"give settings by name, or as a {kind.__name__}")
            return function(**(vars(settings) if settings else {}) | options)

        signature = inspect.signature(function)
        first = Parameter("settings", Parameter.POSITIONAL_ONLY, default=None, annotation=kind)
        shown = [first, *signature.parameters.values()]
        cast(Any, public).__signature__ = signature.replace(parameters=shown)
        return public

    return decorate


def parameters(kind: Any) -> list[Parameter]:
    """The fields of a dataclass as a function's parameters, with the output last."""
    return [
        Parameter(
            field.name,
            Parameter.KEYWORD_ONLY if field.kw_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=Parameter.empty if field.default is MISSING else field.default,
            annotation=field.type,
        )
        for field in sorted(fields(kind), key=lambda x: (x.kw_only, x.name in _LAST))
    ]


def meanings(kind: Any) -> dict[str, str]:
    """The docstring of each field of a dataclass, on one line."""
    documents: dict[str, Any] = {}
    for base in reversed(kind.__mro__[:-1]):
        documents |= AttributeDocstrings().get_attr_docs(base)
    return {name: " ".join(text.split()) for name, (text, *_) in documents.items()}


def _with_arguments(docstring: str, kind: Any) -> str:
    """A docstring that gains the meanings of a dataclass's fields, before its other sections."""
    lines, meaning = ["Args:"], meanings(kind)
    for parameter in parameters(kind):
        line = f"{parameter.name}: {meaning[parameter.name]}"
        lines += textwrap.wrap(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
    paragraphs = inspect.cleandoc(docstring).split("\n\n")
    is_section = [x.startswith(("Returns:", "Raises:", "Example", ">>>")) for x in paragraphs]
    paragraphs.insert([*is_section, True].index(True), "\n".join(lines))
    return "\n\n".join(paragraphs)


def _report(function: Callable[[Any], Any], options: Any) -> Any:
    from impaqmd.files.output import check_folder
    from impaqmd.labels import Labels

    folder, overwrite, labels = options.output, options.overwrite, Labels.of(options.label)
    if folder is not None:
        check_folder(folder, overwrite=overwrite, inputs=options.inputs(), mark=options.main_file)
    report = function(options).set_style(figures=options.figures, label=labels)
    if not report.is_usable():
        error = RejectedFit(report)
        if folder is not None:
            with suppress(InputError):  # The fit's own refusal is the one to report.
                error.add_note(f"see {report.save(folder, overwrite=overwrite) / 'report.html'}")
        raise error
    if folder is not None:
        report.save(folder, overwrite=overwrite)
        report.check_labels(labels)
    return report
