"""The service's settings. Each is also an `EVENTSIEVE_*` variable."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, FilePath, TypeAdapter, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..events.errors import from_validation

#: A number, or one with a unit, such as 512MiB.
Bytes = Annotated[int, BeforeValidator(TypeAdapter(ByteSize).validate_python), Field(gt=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
#: One token, or several with spaces between them.
Tokens = Annotated[str | None, Field(repr=False, pattern=r"\S")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EVENTSIEVE_", env_ignore_empty=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data: Path = Path("eventsieve-data")
    kafka: str | None = Field(None, repr=False)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    token: Tokens = None
    ingest_token: Tokens = None
    read_token: Tokens = None
    read_token_file: Path | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None

    key_seconds: Positive = 86400
    archive_seconds: Positive = 60
    retention_days: Positive | None = None
    retention_bytes: Bytes | None = None

    max_body_bytes: Bytes = 1 << 29
    max_decoded_bytes: Bytes = 1 << 30
    max_rows: int = Field(10_000_000, gt=0)
    max_bytes_in_flight: Bytes = 1 << 31
    max_queue_seconds: Positive = 5
    max_stall_seconds: Positive = 30
    max_model_bytes: Bytes = 1 << 29
    max_training_seconds: Positive = 3600
    max_training_bytes: Bytes = 1 << 33

    @model_validator(mode="before")
    @classmethod
    def _ignore_service_link(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Kubernetes sets EVENTSIEVE_PORT to the address of a Service named eventsieve. That is no port of ours."""
        if str(given.get("port")).startswith("tcp://"):
            del given["port"]
        return given

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("tls_key needs a tls_cert")
        return self

    @classmethod
    def of(cls, **given: Any) -> "Settings":
        try:
            return cls(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise from_validation("settings", error) from None
