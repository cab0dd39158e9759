"""How this installation is set up, from FOREDOSE_* variables."""

from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from app.errors import InputError

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FOREDOSE_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("foredose", appauthor=False))
    database_url: str = Field("", repr=False)
    public_url: str = Field("", pattern=r"^(https?://[^/\s]+/?)?$")
    allowed_hosts: str = ""
    dicom_senders: str = ""
    idle_minutes: int = Field(30, ge=1)
    sign_in_hours: int = Field(12, ge=1)
    heavy_requests: int = Field(2, ge=1)
    max_upload_mb: int = Field(2000, ge=1)
    metrics_token: str = Field("", pattern=r"^([!-~]{20,})?$", repr=False)
    log_requests: bool = False

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().absolute()

    @property
    def database(self) -> URL:
        if not self.database_url:
            return URL.create("sqlite", database=str(self.data_dir / "foredose.sqlite"))
        try:
            url = make_url(self.database_url)
        except (ArgumentError, ValueError):
            url = URL.create("unreadable")
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
        raise InputError(
            "FOREDOSE_DATABASE_URL names no database that Foredose can use.",
            "Use postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE.",
        )

    @property
    def behind_tls(self) -> bool:
        return self.public_url.startswith("https://")

    @property
    def hosts(self) -> frozenset[str]:
        """The names that the server answers to. Any other may be a page that rebinds its name to ours."""
        names = [*LOOPBACK_HOSTS, urlsplit(self.public_url).hostname or "", *self.allowed_hosts.split(",")]
        return frozenset(name.strip().lower() for name in names) - {""}


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"FOREDOSE_{str(first['loc'][0]).upper()} is not valid: {first['msg']}."
        raise InputError(cause, "Correct the variable, or unset it.") from None
