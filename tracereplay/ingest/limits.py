"""The limits on what is read. All are far above real logs; docs/formats.md states them."""

from tracereplay.ingest.document import UnreadableError

FILE_BYTES = 2 << 30
"""Packed or unpacked."""
GZIP_RATIO, GZIP_RATIO_FROM_BYTES = 200, 64 << 20
"""Logs shrink about tenfold. The ratio shows a bomb long before it has filled the memory."""
HTML_DEPTH = 500
CODE_CHARACTERS = 250_000


def check_size(size: int, what: str) -> None:
    if size > FILE_BYTES:
        raise UnreadableError(f"{what} over {FILE_BYTES >> 30} GiB, which is the limit; split it")


def why_too_long(code: str, what: str) -> str | None:
    if len(code) <= CODE_CHARACTERS:
        return None
    return f"{what} has {len(code):,} characters, and the limit is {CODE_CHARACTERS:,}"
