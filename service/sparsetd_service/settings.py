"""The server's settings. Each is also an environment variable, SPARSETD_ and its name."""

import importlib.util
import re
from pathlib import Path
from typing import Literal, Self

import psutil
from pydantic import ByteSize, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sparsetd._utils.machine import memory_limit, usable_cores
from sparsetd.data.checks import MAX_FEATURES


class Settings(BaseSettings):
    """The settings that docs/operation.md and docs/cluster.md explain."""

    model_config = SettingsConfigDict(env_prefix="SPARSETD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("sparsetd-data")
    workers: int = Field(default_factory=lambda: min(usable_cores(), 4), ge=1)
    api_key: SecretStr | None = None
    database_url: SecretStr | None = None
    array_url: str | None = None
    dask_scheduler: str | None = None
    port_is_guarded: bool = False
    allowed_hosts: str = ""
    root_path: str = ""
    max_upload_size: ByteSize = ByteSize(16 << 30)
    max_json_size: ByteSize = ByteSize(512 << 20)
    max_idle_seconds: float = Field(60, gt=0)
    max_json_depth: int = Field(16, ge=4, le=64)
    max_features: int = Field(MAX_FEATURES, ge=1, le=MAX_FEATURES)
    max_query_size: ByteSize = ByteSize(256 << 20)
    max_query_rows: int = Field(5_000_000, ge=1)
    max_scoring_cache_size: ByteSize = ByteSize(2 << 30)
    max_queued_fits: int = Field(1000, ge=1)
    max_fit_seconds: float = Field(6 * 3600, gt=0)
    max_fit_memory: ByteSize = Field(
        default_factory=lambda: ByteSize(
            min(psutil.virtual_memory().total, memory_limit()) * 3 // 4
        )
    )
    drain_seconds: float = Field(25, ge=0, le=86_400)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="after")
    def _check_cluster_settings(self) -> Self:
        if self.database_url and not self.array_url:
            raise ValueError(
                "SPARSETD_DATABASE_URL needs SPARSETD_ARRAY_URL, a folder or bucket that every "
                "server on that database can reach"
            )
        if self.dask_scheduler and not importlib.util.find_spec("distributed"):
            raise ValueError("SPARSETD_DASK_SCHEDULER needs Dask; install sparsetd[cluster]")
        return self

    @field_validator("root_path")
    @classmethod
    def _normalize_prefix(cls, prefix: str) -> str:
        segments = [segment for segment in prefix.split("/") if segment]
        if not all(re.fullmatch(r"[\w~-][\w~.-]*", segment, re.ASCII) for segment in segments):
            raise ValueError("use a path of letters, digits, - and _, such as /tools/sparsetd")
        return "".join(f"/{segment}" for segment in segments)

    @field_validator("api_key")
    @classmethod
    def _check_key_fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not re.fullmatch("[!-~]+", key.get_secret_value()):
            raise ValueError("use printable ASCII with no spaces, as `openssl rand -hex 32` gives")
        return key
