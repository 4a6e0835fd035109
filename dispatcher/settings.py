"""Settings, from arguments or `DISPATCHER_*` variables. Durations are held in milliseconds."""

import re
from typing import Annotated, Any, Protocol, TypedDict, runtime_checkable

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from dispatcher.model.durations import Duration, positive_millis, to_millis
from dispatcher.model.foreign_names import suggest_option
from dispatcher.model.names import check_name

MEBIBYTE = 1024 * 1024


def _positive(value: object, info: ValidationInfo) -> int:
    return positive_millis(value, name=str(info.field_name))


def _zero_or_more(value: object, info: ValidationInfo) -> int:
    return to_millis(value, name=str(info.field_name))


Period = Annotated[int, BeforeValidator(_positive)]
Span = Annotated[int, BeforeValidator(_zero_or_more)]


@runtime_checkable
class Credentials(Protocol):
    """redis-py's `CredentialProvider`."""

    def get_credentials(self) -> tuple[str] | tuple[str, str]: ...


def _provider(value: object) -> object:
    is_name = isinstance(value, str) and re.fullmatch(r"\w+(\.\w+)*:\w+", value)
    is_provider = isinstance(value, Credentials) and not isinstance(value, type)
    if value is None or is_name or is_provider:
        return value
    raise ValueError("give an instance of redis-py's CredentialProvider, or its module:attribute")


Provider = Annotated[Credentials | str | None, PlainValidator(_provider)]


class SettingOptions(TypedDict, total=False):
    """The settings that `Dispatcher` and `Client` take by keyword."""

    lease: Duration
    leader_lease: Duration
    drain: Duration
    resend_for: Duration
    replicas: int
    credentials: Credentials | str
    token: str
    read_token: str
    succeeded_retention: Duration
    succeeded_limit: int
    failed_retention: Duration
    failed_limit: int
    retired_retention: Duration
    ledger_retention: Duration
    audit_limit: int
    declared_audit_limit: int
    runtime_audit_limit: int
    max_payload_bytes: int
    max_value_bytes: int
    max_children: int
    cache_read_multiplier: float
    cache_write_multiplier: float
    cache_write_1h_multiplier: float
    semantic_model: str


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DISPATCHER_", env_ignore_empty=True, frozen=True)

    url: str | None = Field(None, repr=False)
    namespace: str = "default"
    token: SecretStr | None = None
    read_token: SecretStr | None = None
    credentials: Provider = Field(None, repr=False)
    replicas: NonNegativeInt = 0

    lease: Period = Field("15s")  # type: ignore[assignment]
    leader_lease: Period = Field("5s")  # type: ignore[assignment]
    drain: Span = Field("25s")  # type: ignore[assignment]
    resend_for: Span = Field("30s", le=60_000)  # type: ignore[assignment]

    succeeded_retention: Period = Field("24h")  # type: ignore[assignment]
    succeeded_limit: PositiveInt = 100_000
    failed_retention: Period = Field("30d")  # type: ignore[assignment]
    failed_limit: PositiveInt = 100_000
    retired_retention: Period = Field("30d")  # type: ignore[assignment]
    ledger_retention: Period = Field("30d")  # type: ignore[assignment]
    audit_limit: PositiveInt = 100_000
    declared_audit_limit: PositiveInt = 1000
    runtime_audit_limit: PositiveInt = 20

    max_payload_bytes: PositiveInt = 8 * MEBIBYTE
    max_value_bytes: PositiveInt = MEBIBYTE
    max_children: PositiveInt = 10_000

    cache_read_multiplier: NonNegativeFloat = 0.1
    cache_write_multiplier: NonNegativeFloat = 1.25
    cache_write_1h_multiplier: NonNegativeFloat = 2.0
    semantic_model: str = "Xenova/all-MiniLM-L6-v2"

    @field_validator("namespace")
    @classmethod
    def _check_namespace(cls, namespace: str) -> str:
        if "{" in namespace or "}" in namespace:
            raise ValueError("it cannot contain braces, which Redis Cluster reads in key names")
        return check_name(namespace, kind="namespace")


def load_settings(**given: Any) -> Settings:
    """Arguments that are not None, over the environment, over the defaults."""
    for name in given.keys() - Settings.model_fields.keys():
        raise ValueError(f"{name!r} is not a setting.{suggest_option(name, Settings.model_fields)}")
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        # Pydantic's own text would repeat the input, which may be a password.
        problems = []
        for problem in error.errors():
            name = str(problem["loc"][0])
            text = problem["msg"].removeprefix("Value error, ").removeprefix(f"{name}: ")
            problems.append(f"Bad setting {name} (DISPATCHER_{name.upper()}): {text}")
        raise ValueError("\n".join(problems)) from None
