"""What a release must meet, from flags or from TOML. A key that is not known is an error."""

import math
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tracereplay.analysis.outcomes import Trust
from tracereplay.model.base import UsageError
from tracereplay.rules.catalog import select

_PROJECT_FILE = Path("pyproject.toml")


@dataclass(frozen=True)
class Policy:
    max: Mapping[str, int] = field(default_factory=dict)
    min_pass_rate: float | None = None
    margin: float = 0.10
    trust_recorded: bool = False
    require_gpu: bool = False

    @property
    def trust(self) -> Trust:
        return Trust(recorded=self.trust_recorded, emulated=not self.require_gpu)

    def updated(self, settings: Mapping[str, Any]) -> "Policy":
        """None leaves a setting alone, and limits are added to those already set."""
        known = [each.name for each in fields(self)]
        changes: dict[str, Any] = {}
        for key, value in settings.items():
            name = _key(key)
            if name not in known:
                close = get_close_matches(name, known, n=1)
                hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
                raise UsageError(f"there is no key {key!r}; {hint}")
            if value is None:
                continue
            if name == "max":
                changes[name] = {**self.max, **dict(_limits(value))}
            elif name in ("min_pass_rate", "margin"):
                changes[name] = _share(name, value)
            elif isinstance(value, bool):
                changes[name] = value
            else:
                raise UsageError(f"{key} is {value!r}; expected true or false")
        return replace(self, **changes)


def read_policy(path: Path | None) -> Policy:
    """Without a path, the `[tool.tracereplay]` table of the current folder's pyproject.toml."""
    if path is None and not _PROJECT_FILE.is_file():
        return Policy()
    file = path or _PROJECT_FILE
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        if "tool" in settings or file.name == _PROJECT_FILE.name:
            if stray := [each.name for each in fields(Policy) if each.name in map(_key, settings)]:
                raise UsageError(f"{stray[0]} stands outside the table [tool.tracereplay]")
            settings = _own_table(settings.get("tool"), is_required=path is not None)
        return Policy().updated(settings)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from error


def parse_limits(texts: Iterable[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for text in texts:
        name, _, count = (part.strip() for part in text.partition("="))
        if not count.isdecimal():
            raise UsageError(f"--max {text}: expected CATEGORY=N, such as stub=0")
        if found.setdefault(name, int(count)) != int(count):
            raise UsageError(f"--max gives {name} two limits, {found[name]} and {count}")
    return found


def _key(written: str) -> str:
    return written.replace("-", "_")


def _own_table(tools: object, *, is_required: bool) -> dict[str, Any]:
    tables = tools if isinstance(tools, dict) else {}
    if isinstance(own := tables.get("tracereplay"), dict):
        return own
    if close := get_close_matches("tracereplay", tables, n=1, cutoff=0.85):
        raise UsageError(f"tool.{close[0]} should be the table [tool.tracereplay]")
    if is_required:
        raise UsageError("it has no table [tool.tracereplay]")
    return {}


def _limits(table: object, prefix: str = "") -> Iterator[tuple[str, int]]:
    if not isinstance(table, Mapping):
        raise UsageError(f"max is {table!r}; expected a table such as {{ stub = 0 }}")
    for key, count in table.items():
        name = f"{prefix}{key}"
        if isinstance(count, Mapping):  # what TOML makes of an unquoted stub.fallback
            yield from _limits(count, f"{name}.")
            continue
        select(name)
        if type(count) is not int or count < 0:
            raise UsageError(f"the limit on {name} is {count!r}; expected a count")
        yield name, count


def _share(name: str, value: object) -> float:
    """0.1, 10 and "10%" are the same. A pass rate of 1 is all, and a margin of 1 is one point."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    is_percent = text.endswith("%") or number > 1 or (number == 1 and name == "margin")
    share = number / 100 if is_percent else number
    if not 0 <= share <= 1:
        raise UsageError(f"{name} is {value!r}; expected a share such as 0.1 or 10%")
    return share
