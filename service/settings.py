"""The service's settings. Each is also an `EVENTSIEVE_*` variable."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..events.errors import from_validation
from ..events.limits import Allowance


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EVENTSIEVE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data: Path = Path("eventsieve-data")
    token: str | None = Field(None, repr=False, min_length=1)
    max_body_bytes: int = Field(1 << 29, gt=0)
    max_decoded_bytes: int = Field(1 << 30, gt=0)
    max_rows: int = Field(10_000_000, gt=0)
    max_model_bytes: int = Field(1 << 29, gt=0)
    max_training_seconds: float = Field(3600, gt=0)
    max_training_bytes: int = Field(1 << 33, gt=0)

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise from_validation("settings", error) from None

    def allowance(self) -> Allowance:
        return Allowance(self.max_decoded_bytes, self.max_rows)
