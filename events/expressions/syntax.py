"""Parsing an expression, and refusing whatever is not part of the language. Nothing is ever passed to `eval`."""

import ast
import warnings
from collections.abc import Iterator

from ..errors import Invalid, no_such
from .functions import ARITY

MAX_LENGTH = 100_000
MAX_DEPTH = 64

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
BITWISE = (ast.BitAnd, ast.BitOr, ast.RShift)
_BOOLEANS = {"true": True, "false": False}
_QUOTED = "col("


def parse(text: str) -> ast.expr:
    """The tree of an expression. `col("x")` becomes a name of that spelling, and a chain of comparisons an `and`."""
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


def column_name(node: ast.Name) -> str:
    """The column that a name means, unless it is a definition or a model; `col("x")` never is."""
    return str(ast.literal_eval(node.id[len(_QUOTED) : -1])) if node.id.startswith(_QUOTED) else node.id


def _checked(node: ast.expr, source: str, level: int) -> ast.expr:
    if level > MAX_DEPTH:
        raise Invalid(f"the expression is nested more than {MAX_DEPTH} levels deep; split it with `define`")

    def inner(child: ast.expr) -> ast.expr:
        return _checked(child, source, level + 1)

    def refusal(reason: str) -> Invalid:
        return Invalid(f"`{ast.get_source_segment(source, node):.200}` at character {node.col_offset + 1} {reason}")

    match node:
        case ast.Constant(value=bool() | int() | float() | str()):
            return node
        case ast.Name(id=name):
            # Python folds lookalike letters in identifiers, such as the micro sign; column names keep theirs.
            name = name if source.isascii() else ast.get_source_segment(source, node) or name
            return ast.Constant(_BOOLEANS[name]) if name in _BOOLEANS else ast.Name(name)
        case ast.Attribute(value=value, attr=field) if not field.startswith("__"):
            return ast.Attribute(inner(value), field)
        case ast.Subscript(value=value, slice=key):
            return ast.Subscript(inner(value), inner(key))
        case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))], keywords=[]):
            if any("\ud800" <= letter <= "\udfff" for letter in name):
                raise refusal("names no column: it holds half of a character")
            return ast.Name(f"{_QUOTED}{name!r})")
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in ARITY:
                raise refusal(f"is not allowed: {no_such('function', name, ARITY)}")
            if len(arguments) not in ARITY[name]:
                raise refusal(f"is not allowed: {name} takes {' or '.join(map(str, ARITY[name]))} arguments")
            return ast.Call(ast.Name(name), list(map(inner, arguments)), [])
        case ast.UnaryOp(op=sign, operand=operand):
            return ast.UnaryOp(ast.Not() if isinstance(sign, ast.Invert) else sign, inner(operand))
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC + BITWISE):
            return ast.BinOp(inner(left), op, inner(right))
        case ast.BoolOp(op=joint, values=values):
            return ast.BoolOp(joint, list(map(inner, values)))
        case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as member], comparators=[choices]):
            if isinstance(choices, ast.List | ast.Tuple | ast.Set):
                test: ast.expr = ast.Compare(inner(left), [ast.In()], [ast.List(list(map(inner, choices.elts)))])
            else:
                test = ast.Call(ast.Name("any"), [ast.Compare(inner(choices), [ast.Eq()], [inner(left)])], [])
            return test if isinstance(member, ast.In) else ast.UnaryOp(ast.Not(), test)
        case ast.Compare(ops=ops) if any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in ops):
            raise refusal("is not allowed; write is_missing(x) to ask for a null, and use `in` on its own")
        case ast.Compare(left=left, ops=ops, comparators=rest):
            terms = list(map(inner, [left, *rest]))
            if any(isinstance(part, (ast.Compare, *BITWISE)) for term in terms[1:-1] for part in ast.walk(term)):
                raise refusal("has a comparison, & or | in the middle of a chain; write `and`, or use `define`")
            pairs: list[ast.expr] = [ast.Compare(terms[i], [op], [terms[i + 1]]) for i, op in enumerate(ops)]
            return pairs[0] if len(pairs) == 1 else ast.BoolOp(ast.And(), pairs)
    raise refusal("is not allowed in an expression" + ("; a power is `**`" if isinstance(node, ast.BinOp) else ""))


def names(node: ast.AST, parents: tuple[ast.AST, ...] = ()) -> Iterator[tuple[ast.Name, tuple[ast.AST, ...]]]:
    """Each name that an expression reads, with the two nodes around it, the nearer first."""
    if isinstance(node, ast.Name):
        yield node, parents
        return
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        yield from names(child, (node, *parents[:1]))


def conjuncts(node: ast.expr) -> list[ast.expr]:
    """The conditions that must all hold for this one to."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in conjuncts(value)]
    return [node]


def show(node: ast.expr) -> str:
    return f"`{ast.unparse(node):.200}`"


def depth(node: ast.AST) -> int:
    return 1 + max((depth(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)), default=0)
