"""Splits a .cu file into a device half for nvcc and a host half for g++.

Both halves keep every line at its number: what one does not get is blanked, not removed.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracereplay.build.fast import DeclinedError, includes, launches
from tracereplay.build.fast.pieces import (
    Piece,
    blank_out,
    declared_names,
    left_out,
    without_device_methods,
)
from tracereplay.model.base import words
from tracereplay.source import cpp

_CUDA_ONLY = words("__global__ __device__ __constant__ __shared__")
_BEYOND_SPLITTING = re.compile(
    r"\b(__CUDACC\w*|__NVCC__|__managed__|__has_include|thrust|cub\s*::\s*Device\w*|__COUNTER__)\b|^\s*#\s*line\b",
    re.MULTILINE,
)
_DEVICE_LIBRARIES = words("cooperative_groups nvcuda wmma cub")
_HOST_ONLY = re.compile(
    r"\b(at|c10|torch|py|pybind11)\b|\b(cublas|cudnn|cufft|cusparse|cusolver)\w+|\bstd::(vector|string|\w*map)\b"
)
_TYPE_LIKE = re.compile(
    r"\s*(static\s+|inline\s+)*(struct|class|union|enum|typedef|using|namespace|const|constexpr)\b"
)
_KERNEL_ATTRIBUTE = re.compile(
    r"\b(__launch_bounds__|__cluster_dims__|__maxnreg__|C10_LAUNCH_BOUNDS_\d)\s*\("
)
_DEVICE_VARIABLE = re.compile(
    r"(?P<type>[\w\s:*]+?)\b(?P<name>\w+)\s*(?P<extent>(\[[^\]\[]+\]\s*)*)(=[^;]*)?;"
)
_UNNAMED = "inline namespace tracereplay_unnamed {"


@dataclass
class Split:
    kernels: set[str] = field(default_factory=set)
    device_names: set[str] = field(default_factory=set)
    """What only the device half declares."""
    host_functions: set[str] = field(default_factory=set)
    macros: set[str] = field(default_factory=set)
    included: list[str] = field(default_factory=list)
    host: str = ""
    pieces: list[Piece] = field(default_factory=list)

    def device(self, instances: Iterable[str]) -> str:
        """`instances` are the demangled signatures of the template kernels that the host uses."""
        wanted = "".join(
            _instantiation(index, signature) for index, signature in enumerate(instances)
        )
        needed = set(cpp.IDENTIFIER.findall(wanted))
        waiting = [piece for piece in self.pieces if piece.device is not None]
        chosen: list[Piece] = []
        while found := [
            each for each in waiting if each.provides is None or each.provides & needed
        ]:
            waiting = [
                each for each in waiting if each.provides is not None and not each.provides & needed
            ]
            needed.update(*(each.item.words for each in found))
            chosen += found
        code = (
            "\n".join(
                piece.item.text for piece in chosen if not includes.INCLUDE_LINE.search(piece.text)
            )
            + wanted
        )
        if called := [
            name for name in self.host_functions if re.search(rf"(?<![\w.>:]){name}\s*\(", code)
        ]:
            raise DeclinedError(f"device code names the host function {called[0]}")
        unneeded = {id(piece) for piece in waiting if piece.item.kind != "directive"}
        body = "".join(
            left_out(piece) if piece.device is None or id(piece) in unneeded else piece.device
            for piece in self.pieces
        )
        return (
            f"{includes.for_device(code, self.included)}#line 1\n{body}\n#line 1 "
            f'"instances"\n{wanted}'
        )


def split(text: str) -> Split:
    masked = cpp.mask(text)
    if beyond := _BEYOND_SPLITTING.search(masked):
        raise DeclinedError(f"it uses {beyond[0].strip()}")
    result = Split(device_names=set(_DEVICE_LIBRARIES))
    result.pieces = [Piece(item, text[item.start : item.end]) for item in cpp.items(masked)]
    host_words = frozenset[str]().union(
        *(piece.item.words for piece in result.pieces if not piece.item.words & _CUDA_ONLY)
    )
    for piece in result.pieces:
        _assign(piece, result, host_words)
    result.host_functions -= result.kernels | result.device_names
    host = "".join(left_out(piece) if piece.host is None else piece.host for piece in result.pieces)
    result.host = launches.rewrite(host, result.kernels)
    _check_host(result)
    return result


def _assign(piece: Piece, result: Split, host_words: frozenset[str]) -> None:
    item = piece.item
    if item.kind == "directive":
        _assign_directive(piece, result)
        return
    if any(
        not re.match(r"\s*#\s*(if|el|endif|pragma|define|undef|error)", line)
        for line in cpp.DIRECTIVE.findall(item.text)
    ):
        raise DeclinedError("a directive inside a declaration is not understood")
    signature = set(cpp.IDENTIFIER.findall(item.head))
    if item.kind in ("open", "close"):
        unnamed = re.search(r"namespace\s*\{", item.text)
        piece.host = piece.device = (
            cpp.blanked(item.text[:-1]) + _UNNAMED if unnamed else piece.text
        )
    elif (
        item.function_name in result.macros
        or next(iter(item.text.split()), "") in result.macros - host_words
    ):
        raise DeclinedError("a macro stands for a whole declaration")
    elif "__global__" in signature:
        _assign_kernel(piece, result)
    elif item.function_name and not _is_variable(item):
        _assign_function(piece, result, signature)
    elif signature & _CUDA_ONLY:
        _assign_device_variable(piece, result, host_words)
    else:
        _assign_declaration(piece, result, host_words)


def _is_variable(item: cpp.Item) -> bool:
    """`int n[sizeof(T)];` has a bracket too."""
    return item.kind == "declaration" and "[" in cpp.without_attributes(item.head).partition("(")[0]


def _assign_directive(piece: Piece, result: Split) -> None:
    piece.host = piece.device = piece.text
    if re.match(r"\s*#\s*include", piece.item.text):
        header = includes.INCLUDE_LINE.search(piece.text)
        if header is None:
            raise DeclinedError("an #include is computed")
        result.included.append(header[1])
        piece.host, piece.device = (
            piece.text if kept else cpp.blanked(piece.text) for kept in includes.goes_to(header[1])
        )
    elif macro := re.match(r"\s*#\s*define\s+(\w+)", piece.item.text):
        if piece.item.words & (_CUDA_ONLY - {"__shared__"}):
            raise DeclinedError(f"the macro {macro[1]} hides where code runs")
        if "__shared__" in piece.item.words:
            result.device_names.add(macro[1])
        result.macros.add(macro[1])
        piece.provides = frozenset([macro[1]])


def _assign_kernel(piece: Piece, result: Split) -> None:
    item = piece.item
    if item.function_name is None or "<<<" in item.text:
        raise DeclinedError("a kernel's declaration is not understood")
    result.kernels.add(item.function_name)
    # The host half must link to it, so it cannot stay static.
    text = blank_out(
        piece.text,
        [
            m.span()
            for m in re.finditer(
                r"\b(static|inline|__forceinline__)\b",
                item.head.partition(item.function_name + "(")[0],
            )
        ],
    )
    piece.device = text
    if re.match(r"\s*template\s+(?!<)", item.head):
        return  # an explicit instantiation
    attributes = [
        (m.start(), cpp.closing(item.head, m.end() - 1))
        for m in _KERNEL_ATTRIBUTE.finditer(item.head)
    ]
    attributes += [m.span() for m in re.finditer(r"\b(__global__|__grid_constant__)\b", item.head)]
    text = blank_out(text, attributes)
    piece.host = (
        text
        if item.kind == "declaration"
        else text[: len(item.head)] + ";" + left_out(piece, len(item.head) + 1)
    )


def _assign_function(piece: Piece, result: Split, signature: set[str]) -> None:
    name = piece.item.function_name
    assert name
    if "__device__" in signature and "__host__" not in signature:
        piece.device = piece.text
        result.device_names.add(name)
    elif "__device__" in signature or "constexpr" in signature:
        piece.host = piece.text
        # Both halves define it, and the linker must take that.
        is_unique = signature & {"static", "inline", "__inline__", "__forceinline__", "constexpr"}
        piece.device = (
            piece.text if is_unique else piece.text.replace("__device__", "__device__ inline", 1)
        )
        piece.provides = None if "__device__" in signature else frozenset([name])
    else:
        _check_runs_on_host(piece)
        piece.host = piece.text
        if name.isidentifier():
            result.host_functions.add(name)


def _assign_device_variable(piece: Piece, result: Split, host_words: frozenset[str]) -> None:
    """A copy in the host half would link, but CUDA would not know it. It gets the real address."""
    piece.device = piece.text
    specifiers = re.compile(r"\b(static|extern|__device__|__constant__|__shared__)\b")
    variable = _DEVICE_VARIABLE.fullmatch(
        specifiers.sub("", cpp.without_attributes(piece.item.text)).strip()
    )
    names = declared_names(piece.item) - _CUDA_ONLY
    if variable is None or "__shared__" in piece.item.words or variable["name"] not in host_words:
        result.device_names |= {variable["name"]} if variable else names
        return
    name, kind, extent = (
        variable["name"],
        " ".join(variable["type"].split()),
        " ".join(variable["extent"].split()),
    )
    address = f"void* tracereplay_address_of_{name}()"
    piece.device += f" {address} {{ return (void*)&{name}; }}"
    piece.host = left_out(piece) + (
        f"{address}; typedef {kind} tracereplay_type_of_{name}{extent}; "
        f"static auto& {name} = "
        f"*static_cast<tracereplay_type_of_{name}*>(tracereplay_address_of_{name}());"
    )


def _assign_declaration(piece: Piece, result: Split, host_words: frozenset[str]) -> None:
    item = piece.item
    names = declared_names(item)
    is_using = bool(re.match(r"\s*using\s+namespace\b", item.text))
    has_device_methods = bool(item.words & _CUDA_ONLY)
    if item.words & _DEVICE_LIBRARIES or (has_device_methods and not names & host_words):
        piece.device = piece.text
        result.device_names |= names
        return
    piece.host = without_device_methods(piece) if has_device_methods else piece.text
    is_type_or_constant = _TYPE_LIKE.match(cpp.without_attributes(item.head))
    if is_type_or_constant and not _HOST_ONLY.search(includes.DEVICE_SAFE_TORCH.sub("", item.text)):
        piece.device = piece.text
        piece.provides = None if is_using or has_device_methods else names
    elif has_device_methods:
        raise DeclinedError("a class mixes device methods with torch")


def _check_runs_on_host(piece: Piece) -> None:
    if misplaced := piece.item.words & _CUDA_ONLY:
        raise DeclinedError(
            f"{min(misplaced)} stands in the host function {piece.item.function_name}"
        )


def _check_host(result: Split) -> None:
    """Host code that names a device function could find a namesake in g++, and so pass."""
    code = cpp.DIRECTIVE.sub("", cpp.mask(result.host))
    for name in result.device_names & set(cpp.IDENTIFIER.findall(code)):
        if re.search(rf"(?<![\w.>:]){name}\s*(<[^;()]*>\s*)?\(", code) or name in result.macros:
            raise DeclinedError(f"host code names {name}, which is for the device")


def _instantiation(index: int, signature: str) -> str:
    """Taking its address makes nvcc compile `void add<float>(float*)`, even if it already has."""
    depth = 0
    for at in reversed(range(len(signature))):
        depth += (signature[at] == ")") - (signature[at] == "(")
        if not depth:
            name = signature[:at].removeprefix("void ")
            return (
                f"auto tracereplay_instance_{index} = static_cast<void "
                f"(*){signature[at:]}>(&{name});\n"
            )
    raise DeclinedError(f"the symbol {signature} is not understood")
