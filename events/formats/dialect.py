"""How a delimited text file is laid out."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..errors import from_validation

_SPELT = {"tab": "\t", "\\t": "\t", "space": " "}


class Dialect(BaseModel):
    """What a user says of a file. Whatever is None is found from the text."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    delimiter: str | None = Field(
        default=None, description='What separates the cells of a text file, such as ";" or "tab".'
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark of a text file's numbers.")
    header: bool | None = Field(
        default=None, description="Whether a text file names its columns; if not, they are c0, c1, ..."
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        given = given and _SPELT.get(given, given)
        if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n\0' or given.isalnum()):
            raise ValueError('give one punctuation mark, "tab" or "space"')
        return given

    @classmethod
    def of(cls, **given: object) -> Self:
        """None stands for the default."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise from_validation("options", error) from None
