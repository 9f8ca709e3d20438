"""The file that `dure schedule` reads."""

import posixpath
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from dure_core.configuration import beside, checked_name, folder_of, read_config, settings_of, with_backbones
from dure_core.errors import DureError, nearest
from dure_core.settings import Settings
from dure_flows.adapters import storage

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _seconds(value: object) -> object:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw]?)", str(value).strip())
    if value is not None and not found:
        raise ValueError("write seconds, or a number and a unit such as 15m, 6h or 7d")
    return found and float(found[1]) * _UNITS[found[2]]


Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])]


class Timing(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    cron: str | None = None
    interval: Annotated[Annotated[float, Field(ge=5)] | None, BeforeValidator(_seconds)] = None
    timezone: str = "UTC"

    @model_validator(mode="after")
    def _at_most_one(self) -> Self:
        if self.cron and self.interval:
            raise ValueError("give cron or interval, not both")
        return self


class Extraction(Timing):
    out: str


class Config(Timing):
    name: str = "dure"
    inbox: Annotated[Names, Field(min_length=1)]
    labelled: Names = []
    dev: Names = []
    test: Names = []
    schema_file: str | None = Field(None, alias="schema")
    frequent: Names = []
    teacher: Names = []
    preset: str | None = None
    settings: Annotated[dict[str, Any], BeforeValidator(lambda value: value or {})] = {}
    replay: int = Field(2000, ge=0)
    max_bad_share: float = Field(0.2, ge=0, le=1)
    drift: Literal["report", "refuse"] = "report"
    settle_seconds: float = Field(5, ge=0, le=3600)
    promote_to: Literal["none", "staging", "production"] = "staging"
    protect: Names = []
    keep_days: float = Field(30, ge=1)
    extract: Extraction | None = None

    @classmethod
    def load(cls, address: str) -> Self:
        """Addresses in the file are relative to the file."""
        try:
            config = cls.model_validate(read_config(storage.local(address)))
        except ValidationError as error:
            raise DureError("\n  ".join([f"{address}:", *map(_described, error.errors())])) from None
        checked_name(config.name, f"{address}: name")
        config.training(lambda: False)
        base = folder_of(address)

        def resolved(given: str) -> str:
            return str(storage.place(beside(base, given)))

        found: dict[str, Any] = {
            k: list(map(resolved, getattr(config, k))) for k in ("inbox", "labelled", "dev", "test")
        }
        found["teacher"] = [given if given.startswith("models:/") else resolved(given) for given in config.teacher]
        found["schema_file"] = config.schema_file and resolved(config.schema_file)
        found["settings"] = with_backbones(base, config.settings)
        if config.extract:
            found["extract"] = config.extract.model_copy(update={"out": resolved(config.extract.out)})
        config = config.model_copy(update=found)
        config._refuse_feedback(address)
        return config

    @property
    def schema_files(self) -> list[str]:
        return [self.schema_file] if self.schema_file else []

    def training(self, has_gpus: Callable[[], bool]) -> Settings:
        return settings_of(self.preset, self.settings, has_gpus)

    def _refuse_feedback(self, address: str) -> None:
        for written in [str(storage.state()), *([self.extract.out] if self.extract else [])]:
            for source in (*self.inbox, *self.labelled):
                below = posixpath.relpath(f"/{written}", f"/{source}").split("/")  # s3:// is no relative path
                if below == ["."] or not any(part.startswith(".") for part in below):
                    raise DureError(f"{address}: DuRE writes to {written}, so it cannot lie in the inbox {source}.")


def _described(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}{': ' * bool(key)}{problem['msg'].removeprefix('Value error, ')}"
    if key in Settings.of().flat():
        return f"{key}: put it under `settings`"
    known = [field.alias or name for name, field in (Config.model_fields | Extraction.model_fields).items()]
    return f"{key}: there is no such key.{nearest(str(problem['loc'][-1]), known)}"
