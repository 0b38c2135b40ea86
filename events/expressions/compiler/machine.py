"""Compiling steps for the CPU that Numba compiles for."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core.registry import cpu_target

from .emitter import Emitter
from .steps import Step

_REMEMBERED = 1024


class Code(NamedTuple):
    address: int
    list_bytes: int
    #: The code lives as long as this does.
    engine: Any


_compiled: OrderedDict[Hashable, Code] = OrderedDict()
_lock = threading.Lock()


def code_of(step: Step) -> Code:
    with _lock:
        code = _compiled.pop(step.shape, None) or _compile(step)
        _compiled[step.shape] = code
        if len(_compiled) > _REMEMBERED:
            _compiled.popitem(last=False)
        return code


def _compile(step: Step) -> Code:
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)
    source = ir.Module()
    source.triple = triple
    source.data_layout = str(machine.target_data)
    emitter = Emitter(step, source)
    emitter.emit()
    context = llvm.create_context()  # The global one would keep every type and constant for good.
    module = llvm.parse_assembly(str(source), context)
    module.verify()
    # Lists are short, so that unrolling or vectorising their loops would only add branches.
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = not step.listed
    options.loop_unrolling = options.loop_interleaving = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code = machine.emit_object(module)
    module.close()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Code(engine.get_function_address("step"), emitter.list_bytes, engine)
