"""What all of the model's classes share."""

import hashlib
import re

from pydantic import BaseModel, ConfigDict

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        ser_json_inf_nan="constants",
        protected_namespaces=(),
        defer_build=True,
    )


class UsageError(ValueError):
    """The caller asked for something that cannot be done; the message says what to change."""


class MachineFaultError(Exception):
    """Work was spoilt by a kill or a full disk. It says nothing of the code, and is tried again."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def encodable(text: str) -> str:
    """JSON escapes and file names can hold half a surrogate pair, which no output can."""
    return _LONE_SURROGATE.sub("\ufffd", text)
