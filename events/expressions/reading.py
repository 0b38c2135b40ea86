"""What expressions say about the columns that they read, for giving types to text."""

import ast
from collections.abc import Iterable

from ..formats.hints import Hints
from .syntax import column_name

#: A name, with the two nodes around it.
Use = tuple[ast.Name, tuple[ast.AST, ...]]


def hints_from(uses: Iterable[Use]) -> Hints:
    needed, numbers, texts, gaps = set[str](), set[str](), set[str](), set[str]()
    for node, parents in uses:
        if node.id == "pi":
            continue
        needed.add(name := column_name(node))
        match parents[:1]:
            case [ast.Compare(left=left, comparators=[right])]:
                others = right.elts if isinstance(right, ast.List) else [right if left is node else left]
                if any(isinstance(other, ast.Constant) and isinstance(other.value, str) for other in others):
                    texts.add(name)
                elif not any(
                    isinstance(other, ast.Name | ast.Attribute | ast.Subscript | ast.Call) for other in others
                ):
                    numbers.add(name)
            case [ast.Call(func=ast.Name(id="fill"), args=[_, ast.Constant(value=str())])]:
                gaps.add(name)
                texts.add(name)
            case [ast.Call(func=ast.Name(id="fill" | "is_missing"))]:
                gaps.add(name)
            case [ast.Call(func=ast.Name(id="time")) | ast.UnaryOp(op=ast.Not())]:
                pass
            case [ast.BinOp() | ast.UnaryOp() | ast.Call()]:
                numbers.add(name)
    return Hints(frozenset(needed), frozenset(numbers), frozenset(texts), gaps=frozenset(gaps))
