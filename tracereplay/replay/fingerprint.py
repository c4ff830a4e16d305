"""A hash of our own code, so that a cache entry dies with the code that made it."""

from functools import cache
from pathlib import Path

from tracereplay.build.cache import key_of

_PACKAGE = Path(__file__).parents[1]


@cache
def fingerprint(*folders: str) -> str:
    files = (path for folder in folders for path in sorted((_PACKAGE / folder).rglob("*")))
    return key_of(
        *(
            path.read_text(encoding="utf-8")
            for path in files
            if path.suffix in (".py", ".h", ".cpp")
        )
    )
