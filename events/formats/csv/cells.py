"""Cells: one column of a block of delimited text, before it has a type."""

import pyarrow as pa


class Cells:
    """Those of plain text answer for their values without making strings. These leave that to the caller."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts, self.rows = texts, len(texts)

    @property
    def first(self) -> str:
        return str(self.texts[0].as_py()) if self.rows else ""

    def are_numbers(self, whole: bool = False) -> bool:
        """Whether it is plain that each is a number with a point for its mark, or with `whole` an integer."""
        return False

    def values(self, kind: pa.DataType, mark: str) -> pa.Array | None:
        """Their values, if it is plain that each is missing, or a value that this type holds exactly."""
        return None


#: The columns of some rows.
Block = list[Cells]
