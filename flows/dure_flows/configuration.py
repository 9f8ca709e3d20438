"""Files of settings, and the names that users give to models."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from dure_core.errors import DureError
from dure_core.settings import Settings


def read_config(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        content = tomllib.loads(data.decode("utf-8-sig")) if path.suffix == ".toml" else yaml.safe_load(data)
    except (ValueError, yaml.YAMLError) as error:
        raise DureError(f"{path}: {error}") from None
    if not isinstance(content, dict | None):
        raise DureError(f"{path}: a config file holds settings as `key: value` lines")
    return content or {}


def settings_of(preset: str | None, changes: Mapping[str, Any], has_gpus: Callable[[], bool]) -> Settings:
    rest = dict(changes)
    configured = rest.pop("preset", None)
    return Settings.of(str(preset or configured or ("base" if has_gpus() else "cpu")), rest)


def checked_name(name: str, given_as: str) -> str:
    if not re.fullmatch(r"\w[\w. -]{0,99}", name):
        raise DureError(f"{given_as} takes up to 100 letters, digits, spaces, dots, dashes and underscores.")
    return name
