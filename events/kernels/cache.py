"""Compiled kernels on disk.

Numba's own cache watches only the file that a kernel is in, so it misses a change to a callee in another file. It also
fails on a damaged file or a full disk. This one uses Numba's folder and serialisation, and a file for each signature.
"""

import contextlib
import hashlib
import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from ..files import replacing

_PACKAGE = Path(__file__).parents[2]
_COMPILED = re.compile(r"^@(kernel|inline|apart|spliced|intrinsic)\b", re.MULTILINE)
_IMPORT_OF_A_CONSTANT = re.compile(r"^from (\.+)([\w.]+) import (?:\(\s*)?[A-Z][A-Z\d_]+\b", re.MULTILINE)


def kernel_sources() -> list[Path]:
    """The files with code that Numba compiles, and those from which they import constants, which it compiles in."""
    sources = set()
    for layer in ("events", "models", "filters", "service"):
        for file in (_PACKAGE / layer).rglob("*.py"):
            text = file.read_text("utf-8")
            if _COMPILED.search(text):
                sources.add(file)
                for dots, module in _IMPORT_OF_A_CONSTANT.findall(text):  # Ruff sorts constants first.
                    sources.add(file.parents[len(dots) - 1] / f"{module.replace('.', '/')}.py")
    return sorted(filter(Path.exists, sources))


@cache
def _generation() -> str:
    return _digest(numba.__version__.encode() + b"".join(file.read_bytes() for file in kernel_sources()))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Raises RuntimeError if no folder can be written."""

    def _file(self, signature: Any, codegen: Any) -> Path:
        variant = _digest(repr(self._index_key(signature, codegen)).encode())
        return Path(self.cache_path, f"{self._impl.filename_base}.{_generation()}.{variant}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:  # zlib's checksum finds a damaged file.
            data = zlib.decompress(self._file(signature, context.codegen()).read_bytes())
        except (OSError, zlib.error):
            return None
        return self._impl.rebuild(context, serialize.loads(data))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        with contextlib.suppress(OSError):
            for file in Path(self.cache_path).glob("*.nb[ic]"):
                if _generation() not in file.name:
                    file.unlink(missing_ok=True)
            with replacing(self._file(signature, compiled.codegen)) as sink:
                sink.write(zlib.compress(serialize.dumps(self._impl.reduce(compiled)), 1))
