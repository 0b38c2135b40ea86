"""What expressions say about the columns that they read, for giving types to text."""

import ast
from collections import defaultdict
from collections.abc import Iterable

from ..formats.hints import Hints
from .functions import FUNCTIONS, METHODS
from .syntax import Use, column_name


def hints_from(uses: Iterable[Use]) -> Hints:
    found: defaultdict[str, set[str]] = defaultdict(set)
    for node, parents in uses:
        if node.id != "pi":
            for sort in ("needed", *_sorts(node, parents)):
                found[sort].add(column_name(node))
    needed, numbers, texts, gaps = (frozenset(found[sort]) for sort in ("needed", "numbers", "texts", "gaps"))
    return Hints(needed, numbers, texts, gaps=gaps)


def _sorts(node: ast.Name, parents: tuple[ast.AST, ...]) -> list[str]:
    match parents:
        case [ast.Compare(left=left, comparators=[right]), *_]:
            others = (
                right.elts
                if left is node and isinstance(right, ast.List | ast.Tuple)
                else [right if left is node else left]
            )
            if any(map(_is_text, others)):
                return ["texts"]
            return (
                ["numbers"] if all(isinstance(each, ast.Constant | ast.BinOp | ast.UnaryOp) for each in others) else []
            )
        case [ast.Attribute(attr=name) as method, ast.Call(func=callee)] if callee is method:
            return [METHODS[name].reads]
        case [ast.Call(func=ast.Attribute(attr=name)), *_]:
            return [METHODS[name].reads]
        case [ast.Call(func=ast.Name(id=name), args=arguments), *_]:
            # A text to fill in, or a format, says that the column is text.
            says_text = _is_text(last := arguments[-1]) and (name == "fill" or "%" in ast.unparse(last))
            return [FUNCTIONS[name].reads, *(["texts"] if says_text else [])]
        case [ast.UnaryOp(op=ast.Not()), *_]:
            return []
        case [ast.BinOp() | ast.UnaryOp(), *_]:
            return ["numbers"]
    return []


def _is_text(tree: ast.expr) -> bool:
    return isinstance(tree, ast.Constant) and isinstance(tree.value, str)
