"""Parsing an expression, and refusing whatever is not part of the language. Nothing is ever passed to `eval`."""

import ast
import warnings
from collections.abc import Iterator

from ..errors import Invalid, no_such
from .functions import FUNCTIONS, MANY, METHODS, Function

MAX_LENGTH = 100_000
MAX_DEPTH = 64

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_BITWISE = (ast.BitAnd, ast.BitOr, ast.RShift)
_BOOLEANS = {"true": True, "false": False}
_QUOTED = "col("
_MOST_LOOPS = 8

#: A name, with the two nodes around it, the nearer first.
Use = tuple[ast.Name, tuple[ast.AST, ...]]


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
    return _Checker(source).checked(tree)


class _Checker:
    def __init__(self, source: str) -> None:
        self._source = source
        self._level = 0

    def _refusal(self, node: ast.expr, reason: str) -> Invalid:
        return Invalid(
            f"`{ast.get_source_segment(self._source, node):.200}` at character {node.col_offset + 1} {reason}"
        )

    def checked(self, node: ast.expr) -> ast.expr:
        if self._level > MAX_DEPTH:
            raise Invalid(f"the expression is nested more than {MAX_DEPTH} levels deep; split it with `define`")
        self._level += 1
        result = self._rebuilt(node)
        self._level -= 1
        return result

    def _all(self, nodes: list[ast.expr]) -> list[ast.expr]:
        return list(map(self.checked, nodes))

    def _spelling(self, node: ast.expr | ast.arg, name: str) -> str:
        """Python folds lookalike letters in identifiers, such as the micro sign; column names keep theirs."""
        return name if self._source.isascii() else ast.get_source_segment(self._source, node) or name

    def _rebuilt(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Constant(value=str(text)) if any("\ud800" <= letter <= "\udfff" for letter in text):
                raise self._refusal(node, "holds half of a character")
            case ast.Constant(value=bool() | int() | float() | str()):
                return node
            case ast.Name(id=name):
                name = self._spelling(node, name)
                return ast.Constant(_BOOLEANS[name]) if name in _BOOLEANS else ast.Name(name)
            case ast.Attribute(value=value, attr=field) if not field.startswith("__"):
                return ast.Attribute(self.checked(value), field)
            case ast.Subscript(value=value, slice=ast.Slice() as part):
                ends = [end and self.checked(end) for end in (part.lower, part.upper, part.step)]
                return ast.Subscript(self.checked(value), ast.Slice(*ends))
            case ast.Subscript(value=value, slice=key):
                return ast.Subscript(self.checked(value), self.checked(key))
            case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name)) as text], keywords=[]):
                self.checked(text)
                return ast.Name(f"{_QUOTED}{name!r})")
            case ast.Call():
                return self._call(node)
            case ast.UnaryOp(op=sign, operand=operand):
                return ast.UnaryOp(ast.Not() if isinstance(sign, ast.Invert) else sign, self.checked(operand))
            case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC + _BITWISE):
                return ast.BinOp(self.checked(left), op, self.checked(right))
            case ast.BoolOp(op=joint, values=values):
                return ast.BoolOp(joint, self._all(values))
            case ast.IfExp(test=test, body=yes, orelse=no):
                return ast.IfExp(*self._all([test, yes, no]))
            case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) if parts:
                return (ast.Tuple if isinstance(node, ast.Tuple) else ast.List)(self._all(parts))
            case ast.GeneratorExp(elt=item, generators=loops) | ast.ListComp(elt=item, generators=loops):
                if len(loops) > _MOST_LOOPS or any(loop.is_async for loop in loops):
                    raise self._refusal(node, f"is not allowed: it may have up to {_MOST_LOOPS} plain `for`")
                checked = [
                    ast.comprehension(self._target(n.target), self.checked(n.iter), self._all(n.ifs), 0) for n in loops
                ]
                return type(node)(self.checked(item), checked)
            case ast.Compare():
                return self._comparison(node)
        raise self._refusal(
            node, "is not allowed in an expression" + ("; a power is `**`" if isinstance(node, ast.BinOp) else "")
        )

    def _target(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            return ast.Name(self._spelling(node, node.id))
        if not isinstance(node, ast.Tuple | ast.List):
            raise self._refusal(node, "is not allowed after `for`; write a name, or several with commas")
        return ast.Tuple(list(map(self._target, node.elts)))

    def _comparison(self, node: ast.Compare) -> ast.expr:
        is_chain = len(node.ops) > 1
        if any(isinstance(op, (ast.Is, ast.IsNot, *((ast.In, ast.NotIn) if is_chain else ()))) for op in node.ops):
            raise self._refusal(node, "is not allowed; write is_missing(x) to ask for a null, and use `in` on its own")
        terms = self._all([node.left, *node.comparators])
        if any(
            isinstance(term, ast.Compare) or isinstance(getattr(term, "op", None), _BITWISE) for term in terms[1:-1]
        ):
            raise self._refusal(node, "has a comparison, & or | in the middle of a chain; write `and`, or use `define`")
        pairs: list[ast.expr] = [ast.Compare(terms[i], [op], [terms[i + 1]]) for i, op in enumerate(node.ops)]
        return ast.BoolOp(ast.And(), pairs) if is_chain else pairs[0]

    def _call(self, node: ast.Call) -> ast.expr:
        callee: ast.expr
        match node.func:
            case ast.Name(id=name):
                callee, known, what = ast.Name(name), FUNCTIONS, "function"
            case ast.Attribute(value=owner, attr=name):
                callee, known, what = ast.Attribute(self.checked(owner), name), METHODS, "method"
            case _:
                raise self._refusal(node, "is not allowed in an expression")
        if name not in known:
            raise self._refusal(node, f"is not allowed: {no_such(what, name, known)}")
        function, own = known[name], int(known is METHODS)
        if not function.least <= own + len(node.args) <= function.most:
            counts = dict.fromkeys(["more" if n == MANY else str(n - own) for n in (function.least, function.most)])
            raise self._refusal(node, f"is not allowed: {name} takes {' or '.join(counts)} arguments")
        unpacks = function.most == MANY
        arguments = [
            ast.Starred(self.checked(each.value)) if unpacks and isinstance(each, ast.Starred) else self.checked(each)
            for each in node.args
        ]
        return ast.Call(callee, arguments, [self._keyword(node, function, keyword) for keyword in node.keywords])

    def _keyword(self, call: ast.Call, function: Function, keyword: ast.keyword) -> ast.keyword:
        if keyword.arg not in function.keywords:
            raise self._refusal(call, f"is not allowed: {no_such('keyword', keyword.arg or '**', function.keywords)}")
        if keyword.arg != "key":
            return ast.keyword(keyword.arg, self.checked(keyword.value))
        match keyword.value:
            case ast.Lambda(args=ast.arguments([], [name], None, [], [], None, []), body=body):
                body, parameter = self.checked(body), self._spelling(name, name.arg)
            case ast.Name(id=name) if name in FUNCTIONS and FUNCTIONS[name].least == 1:
                body, parameter = ast.Call(ast.Name(name), [ast.Name("x")], []), "x"
            case _:
                raise self._refusal(keyword.value, "is no key; write one such as lambda j: j.pt")
        return ast.keyword("key", ast.Lambda(ast.arguments([], [ast.arg(parameter)], None, [], [], None, []), body))


def column_name(node: ast.Name) -> str:
    """The column that a name means, unless it is a definition or a model; `col("x")` never is."""
    return str(ast.literal_eval(node.id[len(_QUOTED) : -1])) if node.id.startswith(_QUOTED) else node.id


def quoted(name: str) -> ast.Name:
    return ast.Name(f"{_QUOTED}{name!r})")


def names(node: ast.AST, parents: tuple[ast.AST, ...] = (), bound: frozenset[str] = frozenset()) -> Iterator[Use]:
    """Each name that an expression reads, but for those that a `for` or a `lambda` in it gives a meaning."""
    around = (node, *parents[:1])
    match node:
        case ast.Name(id=name):
            if name not in bound:
                yield node, parents
        case ast.GeneratorExp() | ast.ListComp():
            for loop in node.generators:
                yield from names(loop.iter, around, bound)
                bound = bound.union(target.id for target, _ in names(loop.target))
                for test in loop.ifs:
                    yield from names(test, around, bound)
            yield from names(node.elt, around, bound)
        case ast.Lambda():
            yield from names(node.body, around, bound | {node.args.args[0].arg})
        case _:
            for child in ast.iter_child_nodes(node):
                if not (isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Name)):
                    yield from names(child, around, bound)


def conjuncts(node: ast.expr) -> list[ast.expr]:
    """The conditions that must all hold for this one to."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in conjuncts(value)]
    return [node]


def depth(node: ast.AST) -> int:
    return isinstance(node, ast.expr) + max(map(depth, ast.iter_child_nodes(node)), default=0)
