"""The server's settings. Each is also an environment variable, SPARSETD_ and its name."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal

from pydantic import ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SPARSETD_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("sparsetd-data")
    workers: int = Field(default_factory=lambda: min(os.cpu_count() or 1, 4), ge=1)
    allowed_hosts: str = ""
    max_upload_size: ByteSize = ByteSize(16 << 30)
    max_json_size: ByteSize = ByteSize(512 << 20)
    max_query_size: ByteSize = ByteSize(256 << 20)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
