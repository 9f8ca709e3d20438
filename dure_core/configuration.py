"""Files of settings, and the names that users give to models."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from dure_core.errors import DureError
from dure_core.settings import Settings, listed


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep only the last value of a repeated key."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if repr(key.value) in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
            seen.add(repr(key.value))
        return node


def read_config(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        content = tomllib.loads(data.decode("utf-8-sig")) if path.suffix == ".toml" else yaml.load(data, _Loader)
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


def folder_of(address: str) -> str:
    """Of a local file or an S3 object."""
    return (
        posixpath.dirname(address) if address.startswith("s3://") else str(Path(address).expanduser().resolve().parent)
    )


def beside(folder: str, given: str) -> str:
    """An address in a file is relative to the file's folder."""
    return given if given.startswith(("s3://", "/", "~")) else f"{folder}/{given}"


def with_backbones(folder: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a file, with each backbone that is a folder beside it named in full."""

    def found(name: str) -> str:
        return str(path) if (path := Path(folder, name)).is_dir() else name

    backbones = {key: found(str(changes[key])) for key in ("backbone", "generator_backbone") if changes.get(key)}
    if changes.get("teachers"):
        backbones["teachers"] = ",".join(map(found, listed(changes["teachers"])))
    return {**changes, **backbones}
