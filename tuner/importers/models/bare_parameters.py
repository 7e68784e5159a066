"""Tells how a module multiplies by a bare parameter, by reading its class's source.

Routers, stacked experts and some projectors are not `nn.Linear`, and a shape alone tells neither
their layout nor them from a table of positions. Nor can they be traced: routing needs real data.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from functools import cache

from tuner.core.model import WeightLayout

# Where the weights are among a function's arguments, and how it takes them to lie.
_PRODUCTS: dict[str, WeightLayout] = {
    "linear": "out_in",
    "matmul": "in_out",
    "mm": "in_out",
    "bmm": "in_out",
}
_TRANSPOSES = {"T", "mT", "t", "transpose"}
_CASTS = {"to", "float", "type", "type_as", "contiguous"}


def layout_in_use(kind: type, parameter: str) -> WeightLayout | None:
    """Returns None if no product in the class takes `self.<parameter>` as its weights."""
    for operand, layout in _products(kind):
        name, transposed = _unwrap(operand)
        if name == parameter:
            return "out_in" if (layout == "out_in") != transposed else "in_out"
    return None


@cache
def _products(kind: type) -> list[tuple[ast.expr, WeightLayout]]:
    return [*_operands(ast.parse(textwrap.dedent(inspect.getsource(kind))))]


def _operands(tree: ast.AST) -> Iterator[tuple[ast.expr, WeightLayout]]:
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.MatMult()):
                yield node.right, "in_out"
            case ast.Call(func=ast.Attribute(attr=name), args=[_, *_]) if name in _PRODUCTS:
                # The second argument of a function, or the only one of a method.
                yield node.args[:2][-1], _PRODUCTS[name]


def _unwrap(node: ast.expr) -> tuple[str | None, bool]:
    """Sees through indexing, casts and transposes to the attribute of `self`."""
    match node:
        case ast.Attribute(value=ast.Name(id="self")):
            return node.attr, False
        case ast.Subscript(value=inner) | ast.Call(func=inner):
            return _unwrap(inner)
        case ast.Attribute(attr=word) if word in _TRANSPOSES | _CASTS:
            name, transposed = _unwrap(node.value)
            return name, transposed != (word in _TRANSPOSES)
    return None, False
