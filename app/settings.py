"""The installation's settings, from `ACCLIMATE_*` environment variables."""

from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from acclimate.app.validation import describe
from acclimate.core.data.limits import Limits
from acclimate.core.errors import AcclimateError
from acclimate.tasks import CACHE_FOLDER
from acclimate.tasks.store.allowances import Allowances

if TYPE_CHECKING:
    from acclimate.tasks.store.workspace import Workspace


class Settings(BaseSettings, Allowances):
    model_config = SettingsConfigDict(env_prefix="ACCLIMATE_", env_nested_delimiter="__", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: user_data_path("acclimate", appauthor=False))
    database_url: str | None = None
    broker_url: str | None = None
    storage_url: str | None = None
    limits: Limits = Field(default_factory=Limits)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    def workspace(self) -> "Workspace":
        from acclimate.tasks.store.workspace import Workspace

        urls = {"database_url": self.database_url, "broker_url": self.broker_url, "storage_url": self.storage_url}
        return Workspace(self.home, **urls, limits=self.limits, allowances=self)

    @property
    def cache(self) -> Path:
        return self.home / CACHE_FOLDER


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        named = (
            {**fault, "loc": ["ACCLIMATE_" + "__".join(map(str, fault["loc"])).upper()]} for fault in error.errors()
        )
        raise AcclimateError("bad_setting", describe(named)) from None
