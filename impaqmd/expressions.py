"""The language of `--select`, `--select-particles` and `--define`. It is parsed, and never run.

Python's parser reads the text. What is allowed in its tree becomes a `Term`, and the rest is
refused. A `Scope` gives a term its values, with NumPy's functions alone.
"""

import ast
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impaqmd.errors import InputError
from impaqmd.files.names import find_column, listed, plain

Term = Any
"""A number, the name of a column, or a tuple of an operation's name and its operands."""
Lookup = Callable[[str], Any]  # From the name of a column to its values.

NONE = "none"  # The word that lifts a selection, or switches another step off.
_LONGEST = 2000  # Characters in an expression.
_DEEPEST = 200  # Operations within each other, which keeps clear of Python's limit on recursion.
_MOST_STEPS = 10_000  # Of one evaluation. `a < x < b` takes x twice, which nesting would multiply.
_MOST_DEFINITIONS = 100
_MOST_BINS = 2000  # In all histograms together. Each is a number in every event.

_SIGNS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_SIGNS |= {ast.Pow: "pow", ast.BitAnd: "&", ast.BitOr: "|", ast.LShift: "<<", ast.RShift: ">>"}
_SIGNS |= {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_AS_IN_NUMPY = ["abs", "fabs", "sign", "floor", "ceil", "sqrt", "pow", "exp", "log", "log10"]
_AS_IN_NUMPY += ["sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"]
_AS_IN_NUMPY += ["asinh", "hypot", "fmin", "fmax", "isnan", "isfinite"]
_FUNCTIONS = {name: getattr(np, name) for name in _AS_IN_NUMPY}
_FUNCTIONS |= {"min": np.minimum, "max": np.maximum}
_REAL = _FUNCTIONS | {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.mod}
"""These take real numbers, since integers would wrap around, and unsigned ones already below 0."""
_BITS = {"&": np.bitwise_and, "|": np.bitwise_or, "<<": np.left_shift, ">>": np.right_shift}
_LOGIC: dict[str, Callable[..., Any]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": lambda a, b: np.less(a, b) | np.greater(a, b),  # NaN meets no comparison.
    "and": lambda *parts: reduce(np.logical_and, map(is_true, parts)),
    "or": lambda *parts: reduce(np.logical_or, map(is_true, parts)),
    "not": lambda part: ~is_true(part),
    "where": lambda test, a, b: np.where(is_true(test), np.asarray(a, float), np.asarray(b, float)),
}
OVER_PARTICLES = {
    "count": (),
    "sum": ("VALUE",),
    "mean": ("VALUE",),
    "leading": ("VALUE", "BY"),
    "histogram": ("VALUE", "LOW", "HIGH", "BINS"),
}
"""The functions that make one value of an event's particles, with what they take before their
condition."""

_SPELLING = re.compile(
    r"""`[^`]+`|"[^"]*"|'[^']*'|&&|\|\||!(?!=)|\b(?:AND|OR|NOT|true|false)\b|TMath::\w+|\s+"""
)
"""ROOT's spellings, and `odd names`. Words in quotes are matched so that they are left alone."""
_PYTHON = {"&&": " and ", "||": " or ", "!": "~", "AND": "and", "OR": "or", "NOT": "not"}
_PYTHON |= {"true": "True", "false": "False"}
_QUOTED = re.compile(r"_quoted_(\d+)")  # A name in backquotes, while Python's parser reads it.
_DEFINITION = re.compile(r"(?sa)([a-zA-Z]\w{0,59}) *(?:[(\[]([^=]{0,40})[)\]])? *=(?!=)(.*)")


class Scope(NamedTuple):
    """The columns in which terms have their values."""

    numbers: Lookup
    words: Lookup | None = None  # For the columns that are compared with text. Default: the same.
    over_particles: Callable[[Term], Any] | None = None  # Evaluates one of `OVER_PARTICLES`.

    def value(self, term: Term) -> Any:
        """An array with a value for each row, or a single number if the term names no column."""
        if isinstance(term, str):
            if (values := np.asarray(self.numbers(term))).dtype.kind in "US":
                raise InputError(f"{term} holds words: compare it with one, as in {term} == 'a'")
            return values
        if not isinstance(term, tuple):
            return term
        operation, *operands = term
        if operation == "is":
            return np.asarray((self.words or self.numbers)(operands[0])).astype(str) == operands[1]
        if operation not in OVER_PARTICLES:
            return _apply(operation, list(map(self.value, operands)))
        if self.over_particles is None:
            raise InputError(f"{operation}() needs particles: give it to --define of observe")
        return self.over_particles(term)


class Expression:
    """A parsed expression. Messages call it by the `option` that it was given as.

    >>> columns = {"trigger": np.array([4, 5, 1]), "vz": np.array([0.5, -3, 1])}
    >>> Expression("trigger & 4 and abs(vz) < 2").holds_in(columns)
    array([ True, False, False])
    """

    def __init__(self, text: str, option: str = "--select") -> None:
        self.text, self.option = text, option
        self.names: list[str] = []  # The columns that it needs, as they are written,
        self.particle_names: list[str] = []  # and those that stand for a value of each particle.
        self.word_names: set[str] = set()  # Those of either kind that are compared with text.
        self.needs_particles = False  # Whether it has such a function.
        if len(text) > _LONGEST:
            raise InputError(f"{option} is longer than {_LONGEST} characters")
        self._quoted: list[str] = []
        self._python, self._steps = _SPELLING.sub(self._respell, text).strip(), 0
        try:
            self._tree = ast.parse(self._python, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"cannot understand {option} {text[:200]!r}: write it like "
                '"trigger == 1 and abs(vz) < 2", with odd names in `backquotes`'
            ) from None
        is_of_particles = option == "--select-particles"
        self.term = self._term(
            self._tree, 0, self.particle_names if is_of_particles else self.names
        )
        if not (self.names or self.particle_names or self.needs_particles):
            raise InputError(f"{option} {text[:200]!r} names no column")

    @np.errstate(all="ignore")  # What has no value becomes NaN.
    def evaluate(self, numbers: Lookup, words: Lookup | None = None) -> NDArray[Any]:
        """Its value in each row. `words` gives the columns that are compared with text."""
        return np.asarray(Scope(numbers, words).value(self.term))

    def holds_in(self, columns: Mapping[str, Any]) -> NDArray[np.bool_]:
        """Which rows meet it as a condition. The names of the arrays may differ in letter case."""
        return is_true(self.evaluate(lambda name: columns[find_column(name, columns, "the data")]))

    def conditions(self) -> list["Expression"]:
        return [Expression(self._source(node), self.option) for node in _joined(self._tree)]

    def _respell(self, match: re.Match[str]) -> str:
        word = match[0]
        if word.startswith("`"):
            self._quoted.append(word[1:-1])
            return f"_quoted_{len(self._quoted) - 1}"
        if word.startswith("TMath::"):
            return word.removeprefix("TMath::").lower().replace("power", "pow")
        return " " if word.isspace() else _PYTHON.get(word, word)

    def _source(self, node: ast.expr, quote: str = "`") -> str:
        """A node as it was written."""
        text = self._python.encode()[node.col_offset : node.end_col_offset].decode(errors="ignore")
        names = {str(k): quote + name + quote for k, name in enumerate(self._quoted)}
        return _QUOTED.sub(lambda match: names.get(match[1], match[0]), text)

    def _term(self, node: ast.expr, depth: int, names: list[str]) -> Term:
        """The term of a node. The columns in it join the `names`."""
        self._steps += 1
        if depth > _DEEPEST or self._steps > _MOST_STEPS:
            limits = f"{_DEEPEST} levels, and {_MOST_STEPS:,} operations"
            raise InputError(f"{self.option} is nested too deeply: it may have {limits}")
        term = partial(self._term, depth=depth + 1, names=names)
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 2**63:
                return number
            case ast.Name(id="pi") | ast.Call(func=ast.Name(id="pi"), args=[], keywords=[]):
                return math.pi
            case ast.Name() | ast.Attribute():
                if (name := self._source(node, quote="")) not in names:
                    names.append(name)
                return name
            case ast.BoolOp(op=op, values=parts):
                return ("and" if isinstance(op, ast.And) else "or", *map(term, parts))
            case ast.UnaryOp(op=ast.Invert(), operand=ast.Constant()):
                raise InputError(f"in {self.option}, ~ means not: write the mask itself")
            case ast.UnaryOp(op=ast.Not() | ast.Invert()):
                return "not", term(node.operand)
            case ast.UnaryOp(op=op):
                sign, operand = -1 if isinstance(op, ast.USub) else 1, term(node.operand)
                return ("*", sign, operand) if isinstance(operand, str | tuple) else sign * operand
            case ast.BinOp(op=op) if type(op) in _SIGNS:
                return self._operation(_SIGNS[type(op)], term(node.left), term(node.right))
            case ast.Compare(ops=ops, comparators=rights):
                pairs = zip([node.left, *rights], ops, rights, strict=False)
                tests = [self._comparison(*pair, term) for pair in pairs]
                return ("and", *tests) if len(tests) > 1 else tests[0]
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in OVER_PARTICLES:
                return self._over_particles(name, node.args, depth)
            case ast.Call(func=ast.Name(id="where"), args=[_, _, _], keywords=[]):
                return ("where", *map(term, node.args))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if (
                name in _FUNCTIONS and len(arguments) == _FUNCTIONS[name].nin
            ):
                return self._operation(name, *map(term, arguments))
        raise InputError(
            f"{self.option} cannot use {self._source(node)[:200]!r}: it takes columns, numbers, "
            "+ - * / % **, & | << >>, comparisons, in, and, or, not, and "
            + ", ".join([*_FUNCTIONS, "where", *OVER_PARTICLES])
        )

    @np.errstate(all="ignore")
    def _operation(self, name: str, *operands: Term) -> Term:
        """Arithmetic on numbers alone is done at once."""
        if any(isinstance(operand, str | tuple) for operand in operands):
            return name, *operands
        return _apply(name, list(operands)).item()

    def _comparison(
        self, left: ast.expr, op: ast.cmpop, right: ast.expr, term: Callable[[ast.expr], Term]
    ) -> Term:
        if self._is_bare_mask(left) or self._is_bare_mask(right):
            raise InputError(
                f"in {self.option}, & and | bind tighter than a comparison: write 'and' and 'or' "
                "between conditions, and brackets around a mask, as in (trigger & 4) == 4"
            )
        match op, right:
            case ast.In() | ast.NotIn(), ast.List(elts=[_, *_]) | ast.Tuple(elts=[_, *_]):
                test = ("or", *(self._comparison(left, ast.Eq(), x, term) for x in right.elts))
            case ast.Eq() | ast.NotEq(), ast.Constant(value=str() as word):
                if not isinstance(column := term(left), str):
                    raise InputError(f"in {self.option}, only a column can equal {word!r}")
                self.word_names.add(column)
                test = "is", column, word
            case _ if type(op) in _SIGNS:
                return _SIGNS[type(op)], term(left), term(right)
            case _:
                raise InputError(f"in {self.option}, 'in' takes a list like [3, 5], and 'is' is ==")
        return ("not", test) if isinstance(op, ast.NotIn | ast.NotEq) else test

    def _is_bare_mask(self, node: ast.expr) -> bool:
        """`a > 1 & b` and `a & 4 == 4` mean one thing in ROOT and another in pandas."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)):
            return False
        text = self._python.encode()
        before, after = text[: node.col_offset].rstrip(), text[node.end_col_offset :].lstrip()
        return not (before.endswith(b"(") and after.startswith(b")"))

    def _over_particles(self, name: str, arguments: list[ast.expr], depth: int) -> Term:
        """Its last operand is its condition, which is True if it was left out."""
        self.needs_particles, needed = True, OVER_PARTICLES[name]
        usage = f"in {self.option}, write {name}({', '.join([*needed, 'CONDITION'])})"
        if len(arguments) - len(needed) not in (0, 1):
            raise InputError(f"{usage}, with or without the condition")
        operands = [self._term(x, depth + 2, self.particle_names) for x in arguments]
        if name == "histogram":
            low, high, bins = (x if isinstance(x, int | float) else math.nan for x in operands[1:4])
            if depth or not self.option.startswith("--define"):
                raise InputError(f"{usage} as a whole definition, since it gives a list")
            if not (0 < high - low < 1e100 and 1 <= bins <= _MOST_BINS and bins % 1 == 0):
                raise InputError(f"{usage}, with numbers LOW < HIGH, and 1 to {_MOST_BINS} BINS")
        return (name, *operands, True)[: len(needed) + 2]


class Definition(NamedTuple):
    """A column that is made from others, or from the particles of its event."""

    name: str
    unit: str
    expression: Expression

    @property
    def text(self) -> str:
        """As it is typed, and stored."""
        return f"{self.name}{self.unit and f' [{self.unit}]'}={self.expression.text}"

    @property
    def edges(self) -> list[float] | None:
        """Those of its bins, if it is a histogram."""
        match self.expression.term:
            case "histogram", _, low, high, bins, _:
                return list(map(float, np.linspace(low, high, int(bins) + 1)))
        return None


def parse_definitions(given: Mapping[str, str] | Iterable[str] | None) -> list[Definition]:
    """From texts `NAME=EXPRESSION` or `NAME [UNIT]=EXPRESSION`, or from a mapping of those parts.

    >>> [x.expression.names for x in parse_definitions({"e [MeV]": "e1 + e2", "half": "e / 2"})]
    [['e1', 'e2'], ['e']]
    """
    if isinstance(given, Mapping):
        given = [f"{name}={text}" for name, text in given.items()]
    texts = listed(given if isinstance(given, Iterable) else [] if given is None else [given])
    if len(texts) > _MOST_DEFINITIONS:
        raise InputError(f"--define takes up to {_MOST_DEFINITIONS} texts NAME=EXPRESSION")
    definitions: dict[str, Definition] = {}
    for text in texts:
        if not (match := _DEFINITION.fullmatch(text.strip())):
            raise InputError(
                f"write --define as NAME=EXPRESSION, in quotes, with a name of letters, digits and "
                f"_, and not as {text[:80]!r}"
            )
        name, expression = match[1], Expression(match[3].strip(), f"--define {match[1]}")
        if name in definitions:
            raise InputError(f"--define gives {name} twice")
        definitions[name] = Definition(name, (match[2] or "").strip(), expression)
    if sum(len(x.edges[1:]) for x in definitions.values() if x.edges) > _MOST_BINS:
        raise InputError(f"the histograms of --define may have {_MOST_BINS} bins together")
    return list(definitions.values())


def definitions_of(settings: Mapping[str, Any]) -> dict[str, Definition]:
    """Those that the settings of a table or of a result hold, by their names."""
    return {x.name: x for x in parse_definitions(settings.get("define"))}


def conditions_of(text: str | None, option: str = "--select") -> list[Expression]:
    return [] if text is None or plain(text) == NONE else Expression(text, option).conditions()


def all_of(conditions: Iterable[Expression]) -> str | None:
    """The text that joins `conditions` with `and`, or None if there are none."""
    texts = [f"({x.text})" if isinstance(x._tree, ast.BoolOp) else x.text for x in conditions]
    return " and ".join(texts) or None


def is_true(values: Any) -> NDArray[np.bool_]:
    """Where values are neither 0 nor missing."""
    values = np.asarray(values)
    return values if values.dtype == bool else (values != 0) & (values == values)


def _apply(operation: str, operands: list[Any]) -> Any:
    if operation in _REAL:
        return _REAL[operation](*[np.asarray(x, float) for x in operands])
    if operation in _LOGIC:
        return _LOGIC[operation](*operands)
    if any(np.asarray(x).dtype.kind == "f" and np.any(x != np.floor(x)) for x in operands):
        raise InputError("& | << and >> need whole numbers, or conditions in brackets")
    return _BITS[operation](*(np.asarray(x).astype(np.int64) for x in operands))


def _joined(node: ast.expr) -> list[ast.expr]:
    """The parts of `a and b`, or of `(a > 1) & (b > 2)` as pandas writes it."""
    match node:
        case ast.BoolOp(op=ast.And()):
            return [part for value in node.values for part in _joined(value)]
        case ast.BinOp(op=ast.BitAnd()):
            parts = _joined(node.left) + _joined(node.right)
            if all(isinstance(part, ast.Compare | ast.BoolOp) for part in parts):
                return parts
    return [node]
