"""Read formula text into a tree, with R's grammar and precedence. Nothing here runs the text."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytulpa.errors import FormulaError, InputTypeError
from pytulpa.formula.syntax import CONSTANTS, NAME, Node, composed, error_at, make_node
from pytulpa.spellings import TERMS, answer

MAX_LENGTH = 100_000
MAX_DEPTH = 60

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{NAME}(?::::?{NAME})?)
    |(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<quoted>`(?:[^`\\]|\\.)++`)
    |(?P<operator>%[^%\s]{{0,8}}%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|(),\[\]])""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SPECIAL, _COLON, _SIGN, _POWER = range(10)
_PRECEDENCE = {
    **dict.fromkeys(("|", "||"), _OR),
    **dict.fromkeys(("&", "&&"), _AND),
    **dict.fromkeys(("==", "!=", "<", ">", "<=", ">="), _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/"), _PRODUCT),
    **dict.fromkeys(("%in%", "%%", "%/%"), _SPECIAL),
    ":": _COLON,
    "^": _POWER,
}
_HINTS = {
    "$": "Name the column alone: it is looked up in `data`.",
    "[": "Indexing is not supported: name a column of `data`.",
    "{": "Use I() for arithmetic.",
    "%": "The remainder is %%.",
    "=": "Use ~ between the response and the terms, and == to compare.",
    "~": "A formula has one ~. For a logical 'not', use !.",
    "and": "Use & for 'and'.",
    "or": "Use | for 'or'.",
    "in": "Use %in%.",
    **dict.fromkeys("\"'`", "It is never closed, or holds nothing."),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", "Use straight quotes."),
    **dict.fromkeys("\u2212\u2013\u2014", "Use a plain - for minus."),
    **dict.fromkeys("\u223c\u02dc\uff5e", "Use a plain ~."),
}


@dataclass(frozen=True)
class Sides:
    """A parsed formula."""

    left: Node | None
    right: Node


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(formula: Any, argument: str = "formula") -> Sides:
    """Parse ``left ~ right`` or ``~ right``; `argument` names the text in errors."""
    if not isinstance(formula, str):
        example = "y ~ x" if argument == "formula" else "~ x"
        raise InputTypeError(
            f'`{argument}` must be a string such as "{example}"; got a {type(formula).__name__}.'
        )
    if len(formula) > MAX_LENGTH:
        raise FormulaError(
            f"`{argument}` has {len(formula):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Use . for all other columns."
        )
    if "~" not in formula:
        raise error_at(formula, 0, f'`{argument}` has no ~. Write it as "y ~ x", or "~ x" with no response.')
    return _Parser(composed(formula)).formula()


def _tokenize(source: str) -> list[_Token]:
    tokens, position = [], 0
    while position < len(source):
        found = _TOKEN.match(source, position)
        if found is None:
            character = source[position]
            hint = _HINTS.get(character, "Put backticks around a column name that has it.")
            raise error_at(source, position, f"Unexpected {character!r} in the formula. {hint}")
        if found.lastgroup != "space":
            tokens.append(_Token(str(found.lastgroup), "^" if found[0] == "**" else found[0], position))
        position = found.end()
    return [*tokens, _Token("end", "", len(source))]


def _unquote(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return _ESCAPE.sub(character, text[1:-1])


class _Parser:
    """Precedence climbing over the tokens of one formula."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.pending = _tokenize(source)[::-1]
        self.nesting = 0

    @property
    def token(self) -> _Token:
        return self.pending[-1]

    def formula(self) -> Sides:
        left = None if self.token.text == "~" else self.expression()
        self.expect("~")
        right = self.expression()
        if self.token.kind != "end":
            raise self.unexpected("an operator")
        return Sides(left, right)

    def expression(self, weakest: int = _OR) -> Node:
        self.nesting += 1
        self.check_depth(self.nesting, self.token.position)
        left = self.operand()
        while (level := _PRECEDENCE.get(self.token.text, -1)) >= weakest:
            position, args, operators = self.token.position, [left], list[str]()
            while _PRECEDENCE.get(self.token.text) == level:
                if operators and level == _COMPARISON:
                    raise self.error("Comparisons cannot be chained. Write a < x & x < b.")
                operators.append(self.pending.pop().text)
                args.append(self.expression(level if level == _POWER else level + 1))
            left = self.node("chain", None, position, args, operators)
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        kind, text, position = self.token
        if kind == "end" or (kind == "operator" and text not in ("+", "-", "!", "(", "[")):
            raise self.unexpected("a column, a number or a call")
        self.pending.pop()
        if kind == "number":
            return self.node("number", float(text.rstrip("L")), position)
        if kind != "operator" and kind != "name":
            return self.node("string" if kind == "string" else "name", _unquote(text), position)
        if text == "(":
            inner = self.expression()
            self.expect(")")
            return self.node("paren", None, position, [inner])
        if text == "[":
            return self.call("c", position, "]")
        if kind == "operator":
            return self.node("unary", text, position, [self.expression(_NOT if text == "!" else _SIGN)])
        if self.accept("("):
            return self.call(text, position, ")")
        return self.node("constant" if text in CONSTANTS else "name", text, position)

    def call(self, function: str, position: int, closer: str) -> Node:
        args, tags = list[Node](), list[str]()
        while not self.accept(closer):
            if self.token.text == "~" and (ours := answer(TERMS, function)):
                raise error_at(self.source, position, f"This {function}() is another package's.{ours}")
            if args and not self.accept(","):
                raise self.unexpected(f"',' or {closer!r}")
            tag = ""
            if self.token.kind in ("name", "quoted", "string") and self.pending[-2].text == "=":
                kind, tag, _ = self.pending.pop()
                tag = tag if kind == "name" else _unquote(tag)
                self.pending.pop()
            tags.append(tag)
            args.append(self.expression())
        if function == "Q" and len(args) == 1 and args[0].kind == "string":
            return self.node("name", args[0].value, position)
        return self.node("call", function, position, args, tags)

    def node(self, kind: str, value: Any, position: int, args: Any = (), tags: Any = ()) -> Node:
        node = make_node(kind, value, self.source, position, tuple(args), tuple(tags))
        self.check_depth(node.depth, position)
        return node

    def check_depth(self, depth: int, position: int) -> None:
        if depth > MAX_DEPTH:
            message = f"The formula is nested more than {MAX_DEPTH} deep. Compute this part as a column."
            raise error_at(self.source, position, message)

    def accept(self, text: str) -> bool:
        found = self.token.text == text
        if found:
            self.pending.pop()
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(repr(text))

    def unexpected(self, wanted: str) -> FormulaError:
        kind, text, _ = self.token
        if kind == "end":
            return self.error(f"The formula ends where {wanted} was expected.")
        hint = _HINTS.get(text, "")
        if not hint and kind in ("name", "number"):
            hint = "Join terms with +, and put backticks around a name with spaces or a leading digit."
        return self.error(f"Unexpected {text[:40]!r} where {wanted} was expected. {hint}".rstrip())

    def error(self, message: str) -> FormulaError:
        return error_at(self.source, self.token.position, message)
