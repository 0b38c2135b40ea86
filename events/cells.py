"""Cells: one column of a block of delimited text, before it has a type."""

import pyarrow as pa


class Cells:
    """Those of plain text answer for their numbers without making strings. These leave that to the caller."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts, self.rows = texts, len(texts)

    def are_numbers(self, mark: str, whole: bool = False) -> bool:
        """Whether it is plain that each is a number with this decimal mark, or with `whole` an integer."""
        return False

    def numbers(self, kind: pa.DataType, mark: str) -> pa.Array | None:
        """Their values, if it is plain that each is missing, or a number that this type holds exactly."""
        return None


#: The columns of some rows.
Block = list[Cells]
