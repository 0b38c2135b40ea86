"""The names of the language's functions, and the NumPy function behind each mathematical one."""

import numpy as np

_AS_IN_NUMPY = (
    "sqrt exp log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil sign hypot asin acos atan atan2 asinh"
)
MATHS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _AS_IN_NUMPY.split()}
MATHS |= {"abs": np.absolute, "round": np.rint, "min": np.minimum, "max": np.maximum}
REDUCTIONS = ("count", "sum", "mean", "min", "max", "any", "all")

ARITY: dict[str, tuple[int, ...]] = {name: (function.nin,) for name, function in MATHS.items()}
ARITY |= dict.fromkeys([*REDUCTIONS, "first", "second", "is_missing", "time", "duration"], (1,))
ARITY |= {"min": (1, 2), "max": (1, 2), "fill": (2,), "bit": (2,)}
