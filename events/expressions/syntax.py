"""Parsing an expression, and refusing whatever is not part of the language. Nothing is ever passed to `eval`."""

import ast
import warnings
from collections.abc import Iterator

from ..errors import Invalid

MAX_LENGTH = 10_000
MAX_DEPTH = 64

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_COMPARISONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)
_MENDS = {ast.BitAnd: "write `and`", ast.BitOr: "write `or`", ast.Invert: "write `not`", ast.BitXor: "a power is `**`"}
_BOOLEANS = {"true": True, "false": False}


def parse(text: str) -> ast.expr:
    """The tree of an expression. `col("x")` becomes a `Column`, and a chain of comparisons an `and` of pairs."""
    if len(text) > MAX_LENGTH:
        raise Invalid(f"the expression is longer than {MAX_LENGTH:,} characters; split it with `define`")
    source = text.strip().replace("\n", " ") if "#" not in text else f"({text}\n)"
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise Invalid(f"cannot read `{source:.200}`: {error.msg} at character {error.offset or 1}") from None
    except (RecursionError, MemoryError, ValueError):
        raise Invalid("the expression is nested too deeply, or holds a character that it cannot") from None
    return _checked(tree, source, 0)


class Column(ast.Name):
    """A name that can only mean a column."""


def _checked(node: ast.expr, source: str, level: int) -> ast.expr:
    if level > MAX_DEPTH:
        raise Invalid(f"the expression is nested more than {MAX_DEPTH} levels deep; split it with `define`")

    def inner(child: ast.expr) -> ast.expr:
        return _checked(child, source, level + 1)

    match node:
        case ast.Constant(value=bool() | int() | float() | str()):
            return node
        case ast.Name(id=name):
            # Python folds lookalike letters in identifiers, such as the micro sign; column names keep theirs.
            name = name if source.isascii() else ast.get_source_segment(source, node) or name
            return ast.Constant(_BOOLEANS[name]) if name in _BOOLEANS else ast.Name(name)
        case ast.Attribute(value=ast.Name(), attr=field) if not field.startswith("_"):
            return node
        case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))], keywords=[]):
            return Column(name)
        case ast.Call(func=ast.Name(id="abs"), args=[operand], keywords=[]):
            return ast.Call(ast.Name("abs"), [inner(operand)], [])
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Not() as sign, operand=operand):
            return ast.UnaryOp(sign, inner(operand))
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _OPERATORS):
            return ast.BinOp(inner(left), op, inner(right))
        case ast.BoolOp(op=joint, values=values):
            return ast.BoolOp(joint, list(map(inner, values)))
        case ast.Compare(left=left, ops=ops, comparators=rest) if all(isinstance(op, _COMPARISONS) for op in ops):
            terms = list(map(inner, [left, *rest]))
            if len(ops) > 1 and any(isinstance(part, ast.Compare) for term in terms[1:-1] for part in ast.walk(term)):
                raise Invalid("the middle of a chain of comparisons cannot hold a comparison; name it with `define`")
            pairs: list[ast.expr] = [ast.Compare(terms[i], [op], [terms[i + 1]]) for i, op in enumerate(ops)]
            return pairs[0] if len(pairs) == 1 else ast.BoolOp(ast.And(), pairs)
    mend = _MENDS.get(type(getattr(node, "op", None)), "use comparisons, arithmetic, and, or, not, abs() and col()")  # type: ignore[arg-type]
    raise Invalid(f"`{ast.get_source_segment(source, node) or source:.200}` is not allowed in an expression; {mend}")


def references(
    node: ast.AST, parent: ast.AST | None = None
) -> Iterator[tuple[ast.Name | ast.Attribute, ast.AST | None]]:
    """Each name or field that an expression reads, with the node that uses it."""
    if isinstance(node, ast.Name | ast.Attribute):
        yield node, parent
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from references(child, node)


def show(node: ast.expr) -> str:
    return f"`{ast.unparse(node):.200}`"


def depth(node: ast.AST) -> int:
    return 1 + max((depth(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)), default=0)
