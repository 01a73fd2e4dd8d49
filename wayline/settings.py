"""The settings of the API, the workers and the commands that use the two stores, checked at start."""

import json
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from wayline.address import DEV_ENV
from wayline.core.errors import WaylineError

READ_ELSEWHERE = ("url", "blob_url", "cache_dir", "model")
"""Settings of code that must run without the two stores."""
_FIXED_KAFKA = {
    "acks",
    "request.required.acks",
    "allow.auto.create.topics",
    "auto.offset.reset",
    "bootstrap.servers",
    "metadata.broker.list",
    "delivery.report.only.error",
    "delivery.timeout.ms",
    "message.timeout.ms",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.gapless.guarantee",
    "enable.idempotence",
    "enable.partition.eof",
    "group.id",
    "partitioner",
    "retries",
    "message.send.max.retries",
    "transactional.id",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WAYLINE_",
        env_ignore_empty=True,
        env_file_encoding="utf-8-sig",
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
    )

    database_url: SecretStr
    kafka_bootstrap_servers: str
    namespace: str = "wayline"
    kafka_properties: dict[str, SecretStr] = {}
    """Other librdkafka properties, as a JSON object."""
    partitions: int = Field(4, ge=1, le=1000)
    """For topics that do not exist yet."""
    replication_factor: int | None = Field(None, ge=1)
    """For topics that do not exist yet: by default 3, or as many as there are brokers if fewer."""
    encryption_keys: SecretStr | None = None
    """Base64 AES-256 keys, separated by commas. The first encrypts, and all decrypt."""
    encryption_keys_file: Path | None = None
    api_key: SecretStr | None = None
    """A key that the API accepts as an operator's."""
    api_key_file: Path | None = None
    lease_seconds: float = Field(10.0, ge=1)
    """A worker that has been silent for this long is dead."""
    grace_seconds: float = Field(25.0, ge=0)
    """How long a worker that is told to stop lets its steps go on."""
    log_format: Literal["text", "json"] | None = None
    """By default text on a terminal, and JSON elsewhere."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, word: Any) -> Any:
        return word.strip().lower() if isinstance(word, str) else word

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr) -> SecretStr:
        plain, count = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.get_secret_value().strip())
        if not count:
            raise ValueError("it must have the form postgresql://user:password@host:5432/database")
        # libpq would take the rest of such a password for the host, port or database, and quote it in its errors.
        if not re.fullmatch(r"postgresql://([^@/]*@)?[^@]*", plain):
            raise ValueError("it has an '@' or '/' out of place. In a user or password, write @ as %40 and / as %2F")
        return SecretStr(plain)

    @field_validator("kafka_bootstrap_servers")
    @classmethod
    def _holds_no_login(cls, servers: str) -> str:
        if "@" in servers:
            raise ValueError("it takes host:port pairs alone. A login goes in WAYLINE_KAFKA_PROPERTIES")
        return servers

    @field_validator("namespace")
    @classmethod
    def _is_identifier(cls, namespace: str) -> str:
        if not re.fullmatch(r"(?!pg_)[a-z][a-z0-9_]{0,49}", namespace):
            raise ValueError("it must be 1 to 50 lower-case letters, digits and '_', starting with a letter")
        return namespace

    @field_validator("kafka_properties", mode="before")
    @classmethod
    def _keeps_guarantees(cls, properties: Any) -> Any:
        if not isinstance(properties, dict):
            return properties
        if fixed := sorted(_FIXED_KAFKA.intersection(properties)):
            raise ValueError(f"Wayline's guarantees rest on {', '.join(fixed)}, so it must not be set")
        return {
            name: value if isinstance(value, str | SecretStr) else json.dumps(value)
            for name, value in properties.items()
        }


def load_settings(**given: Any) -> Settings:
    """From the environment. If that names no database, also from the file that `wayline dev` writes."""
    named = "database_url" in given or os.environ.get("WAYLINE_DATABASE_URL")
    try:
        return Settings(**{"_env_file": None if named else DEV_ENV, **given})
    except SettingsError:
        raise WaylineError('WAYLINE_KAFKA_PROPERTIES is not JSON. Write it as {"client.rack": "a"}.') from None
    except ValidationError as error:
        problems = error.errors(include_input=False)
        names = [f"WAYLINE_{str(problem['loc'][0]).upper()}" for problem in problems]
        if all(problem["type"] == "missing" for problem in problems):
            raise WaylineError(
                f"{' and '.join(names)} must be set. Set {'them' if names[1:] else 'it'} in the environment, "
                "or run `wayline dev` in this folder to get local servers."
            ) from None
        causes = [f"{name}: {p['msg'].removeprefix('Value error, ')}" for name, p in zip(names, problems, strict=True)]
        raise WaylineError(f"{'; '.join(causes)}. Correct the setting and start again.") from None


def misspelt() -> Iterator[tuple[str, str]]:
    """Each variable of the environment that is nearly a setting's name, with a suggestion."""
    known = [name.upper() for name in (*Settings.model_fields, *READ_ELSEWHERE)]
    for name in sorted(name.removeprefix("WAYLINE_") for name in os.environ if re.match("WAYLINE_(?!TEST_)", name)):
        if name not in known and (close := get_close_matches(name, known, 1, 0.8)):
            yield f"WAYLINE_{name}", f"Rename it WAYLINE_{close[0]}, or unset it."
