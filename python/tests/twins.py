"""The kernels of a `.loop` file, spelled in Python word for word.

A twin has the loops, subscripts and names of its kernel, but Python's types, so its results may
differ. Only as much of the language is known here as the corpus uses.
"""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass

TOKEN = re.compile(r"0x[\da-f]+|\d+(?:\.\d+)?(?:e-?\d+)?|\w+|\.\.=?|->|&&|\|\||(?:<<|>>|\S)=?")
KINDS = {"i": "int", "u": "uint", "f": "float"}
WORDS = {"&&": "and", "||": "or", "true": "True", "false": "False", "inf": "math.inf"}
FUNCTIONS = {name: f"math.{name}" for name in ("sqrt", "exp", "log", "cos", "erf")}
OPERATORS = {*"+ - * / % << >> & ^ | == != < <= > >= && ||".split()}
PRELUDE = """
@jit
def clamp(x, lo, hi):
    return min(max(x, lo), hi)
@jit
def popcount(x):
    count = 0
    for k in range(64):
        count += x >> k & 1
    return count
"""


@dataclass
class Parameter:
    name: str
    element: str
    extents: list[str]


@dataclass
class Twin:
    name: str
    parameters: list[Parameter]
    source: str
    is_kernel: bool


def numpy_name(scalar: str) -> str:
    return "bool_" if scalar == "bool" else KINDS[scalar[0]] + scalar[1:]


def twins(text: str) -> Iterator[Twin]:
    reader = Reader(text)
    while reader.tokens:
        if reader.take("record") or reader.take("packed"):
            while reader.next() != "}":
                pass
        else:
            yield reader.function()


class Reader:
    def __init__(self, text: str) -> None:
        tokens = TOKEN.findall(re.sub(r"//.*", "", text))
        self.tokens: list[str] = tokens[::-1]
        self.subscripts = 0
        """How many are open. A division in one is of integers."""

    def next(self) -> str:
        return self.tokens.pop()

    def take(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.next())

    def expect(self, token: str) -> None:
        assert self.take(token), f"expected {token} before {self.tokens[:-9:-1]}"

    def name(self) -> str:
        name = self.next()
        return name + "_" if keyword.iskeyword(name) else name

    def function(self) -> Twin:
        is_fast = self.take("@") and self.take("fast")
        is_kernel, name, parameters = self.next() == "kernel", self.name(), []
        self.expect("(")
        while not self.take(")"):
            parameter = self.name()
            self.expect(":")
            while self.take("mut") or self.take("out") or self.take("restrict"):
                pass
            parameters.append(Parameter(parameter, *self.type()))
            self.take(",")
        while self.tokens[-1] != "{":
            self.next()
        names = [it.name for it in parameters]
        sizes = {
            extent: f"{it.name}.shape[{axis}]"
            for it in reversed(parameters)
            for axis, extent in enumerate(it.extents)
            if extent.isidentifier() and extent not in names
        }
        lines = [f"@jit(fastmath={is_fast})", f"def {name}({', '.join(names)}):"]
        lines += [f"    {size} = {value}" for size, value in sizes.items()] + self.block()
        return Twin(name, parameters, "\n".join(lines) + "\n", is_kernel)

    def type(self) -> tuple[str, list[str]]:
        element = self.next()
        return element, self.expressions("]") if self.take("[") else []

    def block(self) -> list[str]:
        self.expect("{")
        lines = []
        while not self.take("}"):
            lines += self.statement()
        return [f"    {line}" for line in lines]

    def statement(self) -> list[str]:
        if self.take("if"):
            lines = [f"if {self.expression()}:", *self.block()]
            if not self.take("else"):
                return lines
            if self.tokens[-1] == "if":
                first, *rest = self.statement()
                return [*lines, f"el{first}", *rest]
            return [*lines, "else:", *self.block()]
        if self.take("while"):
            return [f"while {self.expression()}:", *self.block()]
        if self.take("for"):
            return [self.header(), *self.block()]
        if self.take("let"):
            line = self.declaration()
        elif self.tokens[-1] in ("break", "continue"):
            line = self.next()
        elif self.take("return"):
            line = f"return {self.expression()}"
        else:
            line = f"{self.expression()} {self.next()} {self.expression()}"
        self.expect(";")
        return [line]

    def header(self) -> str:
        counter, _, start = self.name(), self.next(), self.expression()
        is_inclusive, end = self.next() == "..=", self.expression()
        step = [self.expression()] if self.take("step") else []
        if is_inclusive:
            end += " - 1" if step and step[0].startswith("-") else " + 1"
        return f"for {counter} in range({', '.join([start, end, *step])}):"

    def declaration(self) -> str:
        self.take("mut")
        name = self.name()
        element, extents = self.type() if self.take(":") else ("", [])
        if extents:
            return f"{name} = np.zeros(({', '.join(extents)},), np.{numpy_name(element)})"
        value = self.expression() if self.take("=") else "0"
        return f"{name} = np.{numpy_name(element)}({value})" if element else f"{name} = {value}"

    def expressions(self, closing: str) -> list[str]:
        found = []
        while not self.take(closing):
            found.append(self.expression())
            self.take(",")
        return found

    def expression(self) -> str:
        """The operators bind alike in both languages."""
        text = self.operand()
        while self.tokens[-1] in OPERATORS:
            operator = self.next()
            operator = "//" if operator == "/" and self.subscripts else operator
            text += f" {WORDS.get(operator, operator)} {self.operand()}"
        return text

    def operand(self) -> str:
        text = self.unary()
        while self.take("as"):
            text = f"np.{numpy_name(self.next())}({text})"
        return text

    def unary(self) -> str:
        if self.take("-"):
            return f"-{self.unary()}"
        if self.take("!"):
            return f"(not {self.unary()})"
        if self.take("("):
            return f"({', '.join(self.expressions(')'))})"
        if self.take("if"):
            condition, _, then = self.expression(), self.next(), self.expressions("}")
            self.expect("else")
            otherwise = self.expressions("}") if self.take("{") else [self.unary()]
            return f"({then[0]} if {condition} else {otherwise[0]})"
        text = self.name()
        text = WORDS.get(text, text)
        while True:
            if self.take("("):
                text = f"{FUNCTIONS.get(text, text)}({', '.join(self.expressions(')'))})"
            elif self.take("["):
                self.subscripts += 1
                text += f"[{', '.join(self.expressions(']'))}]"
                self.subscripts -= 1
            elif self.take("."):
                text += f".{self.name()}"
            else:
                return text
