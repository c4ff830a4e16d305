"""Decides whether an error in one half of a split source is one that the stock build has too.

Each half sees less than nvcc would, so an error may be the split's. Only kinds that cannot be are
trusted; any other sends the source to the stock build, which then has the last word.
"""

import re
from collections.abc import Callable

from tracereplay.build.fast.kit import Kit
from tracereplay.build.fast.split import Split
from tracereplay.model.evidence import BuildError
from tracereplay.source import cpp

_HOST_UNDECLARED = re.compile(
    r"'(?:\w+::)*(\w+)' (?:was not declared|has not been declared|is not a member of"
    r"|does not name a type)"
)
_HOST_MISUSE = re.compile(
    r"no matching function for call to|cannot convert|could not convert|too (few"
    r"|many) arguments|has no member named"
    r"|redefinition of|redeclaration of|conflicting declaration|invalid conversion from"
    r"|is not usable in a constant expression"
)
# Under nvcc, the half types convert in more ways and the runtime has more overloads.
_DIFFERS_UNDER_NVCC = re.compile(
    r"(__half2?|bfloat162?|Half|BFloat16)\b(?!\s*\*)|\bcuda[A-Z]\w+\(|tracereplay|__cudaPush|'(min|max)\("
)
_DEVICE_UNDECLARED = re.compile(r'identifier "(\w+)" is undefined$')
_DEVICE_MISUSE = re.compile(
    r"^expected |must have a constant value|must be an? (modifiable )?lvalue"
    r"|has already been de|too (few|many) arguments"
    r"|is incompatible with|no suitable (user-defined )?conversion|no operator \""
    r"|cannot be (used to initialize|assigned to)"
    r"|missing closing quote|\"#\" not expected here|no instance of (overloaded function"
    r"|function template) \"(?!std::)"
    r"|more than one (instance|conversion|operator)|class \"\w+\" has no member"
    r"|an asm operand|asm operand type size"
)
_OF_THE_WHOLE_COMMAND = re.compile(r"(ptxas|nvcc)\b.*(error|fatal)")
_FROM_TORCH = re.compile(r"\b(at|c10|torch)::|\b(C10|AT|TORCH|CUDA)_[A-Z]")


def trusts_host_error(error: BuildError, halves: Split, kit: Kit) -> bool:
    if error.excerpt is None or _line_words(error) & halves.device_names:
        return False
    if undeclared := _HOST_UNDECLARED.search(error.message):
        return undeclared[1] not in halves.device_names and not kit.is_known_to_nvcc(undeclared[1])
    return bool(_HOST_MISUSE.search(error.message)) and not _DIFFERS_UNDER_NVCC.search(
        error.message
    )


def trusts_device_error(
    error: BuildError, halves: Split, host_declares: Callable[[str], bool]
) -> bool:
    if _OF_THE_WHOLE_COMMAND.match(error.message):
        return True
    if error.excerpt is None or _FROM_TORCH.search(error.excerpt.lines[error.excerpt.index]):
        return False
    if undeclared := _DEVICE_UNDECLARED.search(error.message):
        name = undeclared[1]
        at_top_level = any(
            name in piece.item.words
            for piece in halves.pieces
            if piece.device is None and piece.item.kind == "declaration"
        )
        return (
            not name.startswith("__")
            and not at_top_level
            and name not in halves.host_functions
            and not host_declares(name)
        )
    # A macro that only torch defines shows up as any kind of syntax error.
    unknown_macros = (
        word
        for word in _line_words(error)
        if word.isupper() and len(word) > 3 and word not in halves.macros
    )
    return bool(_DEVICE_MISUSE.search(error.message)) and not any(
        map(host_declares, unknown_macros)
    )


def _line_words(error: BuildError) -> set[str]:
    return (
        set(cpp.IDENTIFIER.findall(error.excerpt.lines[error.excerpt.index]))
        if error.excerpt
        else set()
    )
