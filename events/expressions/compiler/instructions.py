"""The LLVM instructions for each node that has no loop or branch of its own."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .graph import BOOL, FLOAT, INT, WIDE, Node

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
TYPES = {BOOL: ir.IntType(1), INT: I64, WIDE: ir.IntType(128), FLOAT: ir.DoubleType()}
#: How a node of each type is stored.
DTYPES = {BOOL: "b1", INT: "i8", WIDE: "i16", FLOAT: "f8"}
_ON_INTEGERS = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_", "xor": "xor", "not": "not_"}
_ON_INTEGERS |= {"negate": "neg", "shift": "lshr"}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "negate": "fneg"}
_INTRINSICS = {"sqrt", "fabs", "floor", "ceil", "rint"}
#: C's `int` is narrower than ours.
_RETURN_INT = {"memcmp"}


def stored_type(dtype: str) -> Any:
    if dtype[0] == "f":
        return ir.FloatType() if dtype == "f4" else ir.DoubleType()
    return ir.IntType(8 * int(dtype[1:]))


def element(builder: Any, dtype: str, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, stored_type(dtype).as_pointer()), [index])


def load(builder: Any, dtype: str, address: Any, index: Any, allowed: Any = None) -> Any:
    pointer = element(builder, dtype, address, index)
    if allowed is not None and not (isinstance(allowed, ir.Constant) and allowed.constant):
        pointer = builder.select(allowed, pointer, builder.bitcast(_zeros(builder.module), pointer.type))
    value = builder.load(pointer, align=1)
    if dtype in ("f8", "i8", "u8", "i16"):
        return value
    if dtype == "f4":
        return builder.fpext(value, TYPES[FLOAT])
    return (
        builder.trunc(value, TYPES[BOOL])
        if dtype == "b1"
        else (builder.sext if dtype[0] == "i" else builder.zext)(value, I64)
    )


def store(builder: Any, value: Any, address: Any, index: Any) -> None:
    value = builder.zext(value, I8) if value.type == TYPES[BOOL] else value
    builder.store(value, builder.gep(builder.inttoptr(address, value.type.as_pointer()), [index]), align=1)


def _zeros(module: Any) -> Any:
    if "zeros" not in module.globals:
        zeros = ir.GlobalVariable(module, TYPES[WIDE], "zeros")
        zeros.initializer, zeros.global_constant, zeros.linkage = TYPES[WIDE](0), True, "internal"
    return module.globals["zeros"]


def _call(builder: Any, name: str, returns: Any, args: Sequence[Any]) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _library_call(builder: Any, node: Node, args: Sequence[Any]) -> Any:
    name = node.detail
    result = _call(builder, name, I32 if name in _RETURN_INT else TYPES[node.type], args)
    # So that equal calls are made once. Nothing reads errno.
    result.callee.attributes.add("readnone" if node.type is FLOAT else "readonly")
    result.callee.attributes.add("nounwind")
    return builder.sext(result, I64) if name in _RETURN_INT else result


def _convert(builder: Any, node: Node, value: Any) -> Any:
    source, target, signed = node.args[0].type, TYPES[node.type], node.detail
    if source is FLOAT:
        return _call(builder, f"llvm.fpto{'s' if signed else 'u'}i.sat.i64.f64", target, [value])
    if node.type is FLOAT:
        return (builder.sitofp if signed else builder.uitofp)(value, target)
    if node.type.value < source.value:
        return builder.trunc(value, target)
    return (builder.sext if signed else builder.zext)(value, target)


def instruction(builder: Any, node: Node, args: Sequence[Any]) -> Any:
    op = node.op
    on_floats = bool(args) and node.args[0].type is FLOAT
    match op:
        case "constant":
            return TYPES[node.type](node.detail)
        case "load":
            return load(builder, node.detail, *args)
        case "<" | "<=" | "==":
            return (builder.fcmp_ordered if on_floats else builder.icmp_signed)(op, *args)
        case "below":
            return builder.icmp_unsigned("<", *args)
        case "select":
            chosen = builder.select(*args)
            chosen.set_metadata("unpredictable", builder.module.add_metadata([]))  # Or it may become a branch.
            return chosen
        case "udiv" | "urem":
            return getattr(builder, op)(
                args[0], builder.select(builder.icmp_unsigned("==", args[1], I64(0)), I64(1), args[1])
            )
        case "column":
            return args[0]
        case "byte":
            return builder.trunc(args[0], I8)
        case "convert":
            return _convert(builder, node, args[0])
        case "bits":
            return builder.bitcast(args[0], TYPES[node.type])
        case "single":
            return builder.fpext(builder.fptrunc(args[0], ir.FloatType()), TYPES[FLOAT])
        case "call":
            return _library_call(builder, node, args)
    if op in _INTRINSICS:
        return _call(builder, f"llvm.{op}.f64", TYPES[FLOAT], args)
    return getattr(builder, (_ON_FLOATS if on_floats else _ON_INTEGERS)[op])(*args)
