"""The model file: a zip archive, not compressed, of `model.json` and one `.npy` file for each array."""

import contextlib
import io
import json
import math
import zipfile
from collections.abc import Iterator
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from ..events.errors import SieveError, Unreadable, from_validation
from ..events.kernels.jit import Array
from .classes import MAX_LABEL_LENGTH
from .inputs import MAX_INPUTS, Reads

FORMAT = 1

_Text = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Header(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    kind: str
    reads: Reads
    classes: list[_Text] | list[bool] | list[_Integer]
    positive: int | None
    card: dict[str, JsonValue]
    study: dict[str, JsonValue]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        count = len(self.classes)
        reads = self.reads
        if count == 1 or self.positive not in ([1] if count == 2 else [None, *range(count)]):
            raise ValueError("its positive class does not match its classes")
        special = [*reads.formulas, *reads.vectors, *reads.categories]
        if len(set(special).intersection(reads.features)) < len(special) or not all(reads.categories.values()):
            raise ValueError("its formulas, vectors and categories do not match its features")
        if len(reads.features) + sum(reads.vectors.values()) - len(reads.vectors) > MAX_INPUTS:
            raise ValueError(f"it has more than {MAX_INPUTS:,} inputs")
        return self


def dump(header: dict[str, Any], arrays: dict[str, Array]) -> bytes:
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps({"format": FORMAT, **header}, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return sink.getvalue()


@contextlib.contextmanager
def checking() -> Iterator[None]:
    """Report whatever is wrong with a file's contents as an unreadable model file."""
    try:
        yield
    except SieveError:
        raise
    except ValidationError as error:
        raise Unreadable(str(from_validation("this is not a sound model file", error))) from None
    except (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise Unreadable(f"this is not a sound model file: {error}") from None


def parse(data: bytes) -> tuple[Header, dict[str, Array]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if any(member.compress_type for member in members) or sum(member.file_size for member in members) > len(data):
            raise ValueError("its members are compressed")
        header = json.loads(archive.read("model.json"))
        if header["format"] != FORMAT:
            raise Unreadable(
                f"the model file has format {header['format']}, and this eventsieve reads {FORMAT}; upgrade it"
            )
        names = [member.filename for member in members if member.filename.endswith(".npy")]
        return Header.model_validate(header), {name.removesuffix(".npy"): _array(archive.read(name)) for name in names}


def _array(data: bytes) -> Array:
    # np.load would allocate whatever shape the header claims.
    source = io.BytesIO(data)
    np.lib.format.read_magic(source)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(source)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data) - source.tell():
        raise ValueError("an array is not the plain numbers that it claims to be")
    array = np.frombuffer(data, dtype, offset=source.tell()).reshape(shape, order="F" if fortran else "C").copy()
    if not np.isfinite(array).all():
        raise ValueError("an array holds NaN or infinity")
    return array
