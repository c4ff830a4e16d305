"""Picks the first real error out of a build's output."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from tracereplay.model.evidence import BuildError, Excerpt
from tracereplay.source import cpp
from tracereplay.source.locate import excerpt_of

_LOG_KEPT_CHARACTERS = 6000
_MESSAGE_CHARACTERS = 500

_PLACE = r"(?P<file>[^\s:(][^:(\n]*)(?::(?P<line>\d+)(?::\d+)?|\((?P<nvcc_line>\d+)\))"
_COMPILER_ERROR = re.compile(
    rf"^{_PLACE}: (?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<message>.*)", re.MULTILINE
)
_TOOL_ERROR = re.compile(
    r"^(?:(?:ptxas|nvcc|nvlink|cicc)\b.*\b(?:error|fatal) *: .*"
    r"|(?:\S*[/-])?(?:g\+\+|c\+\+|gcc|cc1plus|ninja|<command-line>): (?:fatal "
    r"|internal compiler )?error: .*"
    r"|/bin/sh: .*|Error: .*)",
    re.MULTILINE,
)
_LINKER_ERROR = re.compile(
    r"(?:multiple definition of|undefined reference to|cannot find -l|cannot find /)[^;\n]*"
)
_ANY_PLACE = re.compile(
    rf"(?:^|from ){_PLACE}[:,]|at line (?P<late_line>\d+) of (?P<late_file>\S+)", re.MULTILINE
)
_ECHOED_COMMAND = re.compile(
    (
        r"(?:^|(?<=: ))(?:\[\d+/\d+\] |FAILED: |\S+ .*-DTORCH_EXTENSION_NAME="
        r"|ninja: build stopped).*"
    ),
    re.MULTILINE,
)
_QUOTED_SOURCE = re.compile(r"\n(?: *\d+ \| | {2})(.*)")
_MODULE_SYMBOL = re.compile(r"PyInit_|pybind11_(init|module_def|exec)_")
_DOCUMENTED_BINDING = re.compile(r"\b(m\.def|wrap_pybind_function|PYBIND11_MODULE)\s*\(")
_TYPOGRAPHIC_QUOTES = str.maketrans("\u2018\u2019", "''")


def first_error(output: str, sources: Mapping[str, str]) -> BuildError | None:
    """`sources` holds the submission's files by name; a recorded message comes without them."""
    log = _ECHOED_COMMAND.sub("", output).translate(_TYPOGRAPHIC_QUOTES)
    for name in sources:
        # The scratch folder means nothing to a reader, and differs between equal builds.
        log = re.sub(rf"(?<![\w.-])/\S*/(?={re.escape(name)}\b)", "", log)
    matches = (pattern.search(log) for pattern in (_COMPILER_ERROR, _LINKER_ERROR, _TOOL_ERROR))
    match = min(filter(None, matches), key=re.Match.start, default=None)
    if match is None:
        return None
    start = log.rfind("\n", 0, match.start()) + 1
    kept = log[max(0, start - 1000) : start + _LOG_KEPT_CHARACTERS]
    if match.re is not _COMPILER_ERROR:
        return BuildError(
            step="link" if match.re is _LINKER_ERROR else "compile",
            message=_in_decimal(re.sub(r"\s+", " ", match[0])[:_MESSAGE_CHARACTERS]),
            in_binding=bool(_MODULE_SYMBOL.search(match[0])),
            log=kept,
        )

    name, line = _own_place(log, match, sources)
    if name in sources:
        excerpt = excerpt_of(sources[name], line)
        in_binding = _is_in_module_block(sources[name], line)
    else:
        quoted = _QUOTED_SOURCE.match(log, match.end())
        excerpt = Excerpt(lines=(quoted[1],), index=0) if quoted else None
        in_binding = bool(quoted and _DOCUMENTED_BINDING.search(quoted[1]))
    return BuildError(
        step="compile",
        message=match["message"][:_MESSAGE_CHARACTERS],
        file=name,
        excerpt=excerpt,
        in_binding=in_binding or bool(_MODULE_SYMBOL.search(match["message"])),
        log=kept,
    )


def _in_decimal(message: str) -> str:
    return re.sub(r"\b0x[0-9a-f]+(?= bytes| max)", lambda size: f"{int(size[0], 16):,}", message)


def _own_place(log: str, error: re.Match[str], sources: Mapping[str, str]) -> tuple[str, int]:
    """An error inside a header is charged to the submission's line that led there."""
    following = _COMPILER_ERROR.search(log, error.end())
    after = _ANY_PLACE.finditer(log, error.end(), following.start() if following else len(log))
    before = reversed(list(_ANY_PLACE.finditer(log, max(0, error.start() - 20_000), error.start())))
    # g++ tells the way to an error before it, except for macros; nvcc tells it after.
    is_told_after = (
        error["nvcc_line"] or "in expansion of macro" in log[error.end() : error.end() + 2000]
    )
    places = [error, *after, *before] if is_told_after else [error, *before, *after]
    named = [_file_and_line(place, sources) for place in places]
    return next((place for place in named if place[0] in sources), named[0])


def _file_and_line(place: re.Match[str], sources: Mapping[str, str]) -> tuple[str, int]:
    fields = place.groupdict()
    path = (fields["file"] or fields["late_file"]).rpartition(" from ")[2].strip()
    own = (name for name in sources if path == name or path.endswith("/" + name))
    line = fields["line"] or fields["nvcc_line"] or fields["late_line"]
    return next(own, PurePosixPath(path).name), int(line[:9])


def _is_in_module_block(source: str, line: int) -> bool:
    masked = cpp.mask(source)
    for block in re.finditer(r"\bPYBIND11_MODULE\s*\([^()]*\)\s*\{", masked):
        try:
            end = cpp.closing(masked, block.end() - 1)
        except cpp.UnbalancedError:
            continue
        if masked.count("\n", 0, block.start()) < line <= masked.count("\n", 0, end) + 1:
            return True
    return False
