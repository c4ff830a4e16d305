"""One top-level item of a .cu file, and the edits that fit it to a half."""

import re
from dataclasses import dataclass

from tracereplay.build.fast import DeclinedError
from tracereplay.model.base import words
from tracereplay.source import cpp

_NOT_A_NAME = words(
    "struct class union enum typedef using namespace const constexpr static inline typename "
    "template unsigned "
    "signed int long short char float double bool void auto size_t int64_t int32_t uint32_t "
    "uint64_t public"
)


@dataclass
class Piece:
    """One top-level item as each half gets it; None where it does not."""

    item: cpp.Item
    text: str
    host: str | None = None
    device: str | None = None
    provides: frozenset[str] | None = None
    """If set, the device half gets it only where one of these names is needed."""


def declared_names(item: cpp.Item) -> frozenset[str]:
    """More than it declares, never less."""
    text = cpp.without_attributes(item.text)
    if "enum" not in item.words and "typedef" not in item.words:
        is_class = re.match(r"\s*(struct|class|union)\b", text)
        text = re.split(r"[<:{]", text)[0] if is_class else re.sub(r"=[^,;]*", "", text)
    return frozenset(cpp.IDENTIFIER.findall(text)) - _NOT_A_NAME


def without_device_methods(piece: Piece) -> str:
    masked, text = piece.item.text, piece.text
    if piece.item.words & {"__global__", "__constant__"}:
        raise DeclinedError("a class holds a kernel")
    for method in reversed(
        list(re.finditer(r"(?<=[;{}:])[^;{}]*?\b__device__\b[^;{}]*\{", masked))
    ):
        if "__host__" not in method[0]:
            start, end = method.end(), cpp.closing(masked, method.end() - 1) - 1
            text = (
                text[:start]
                + "tracereplay_device_only();"
                + cpp.blanked(text[start:end])
                + text[end:]
            )
    return text


def left_out(piece: Piece, start: int = 0) -> str:
    """Conditions and macros inside it still count for what follows, so they stay."""
    blank = list(cpp.blanked(piece.text))
    for directive in cpp.DIRECTIVE.finditer(piece.item.text, start):
        if "pragma" not in directive[0]:
            blank[directive.start() : directive.end()] = piece.text[
                directive.start() : directive.end()
            ]
    return "".join(blank[start:])


def blank_out(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + cpp.blanked(text[start:end]) + text[end:]
    return text
