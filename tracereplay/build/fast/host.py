"""Runs g++ on host code, against as little of torch as will do."""

import re
from dataclasses import dataclass
from pathlib import Path

from tracereplay.build.fast import DeclinedError, includes
from tracereplay.build.fast.kit import INCLUDE, Kit, operators_for
from tracereplay.build.fast.plan import Unit
from tracereplay.build.request import BuildRequest
from tracereplay.build.stock import run
from tracereplay.source import cpp

_PARSED = "tracereplay: parsed to the end"
_BOUND_NAME = re.compile(r'\.def\s*\(\s*"(\w+)"')
_LOOP = re.compile(r"\b(for|while)\s*\((?!\s*(0|false)\s*\))")


@dataclass(frozen=True)
class HostCode:
    unit: Unit
    text: str
    is_cuda: bool
    """The host half of a .cu file, as opposed to a .cpp file."""

    @property
    def marked(self) -> str:
        """With what nvcc would have given it, and with its errors at the original's lines."""
        prelude = (
            f'#include "{INCLUDE / "cuda_host.h"}"\n{includes.for_host(self.text)}'
            if self.is_cuda
            else ""
        )
        return f'{prelude}#line 1 "{self.unit.name}"\n{self.text}\n#line 1 "generated"\n'


class HostCompiler:
    """Each method returns g++'s output where it fails, and None where it succeeds."""

    def __init__(self, request: BuildRequest, kit: Kit, torch_include: Path, folder: Path) -> None:
        self._kit, self._torch_include, self._folder = kit, torch_include, folder
        own_includes = [f"-I{path}" for path in request.include_paths]
        self._cxx = [
            *kit.cxx,
            f"-DTORCH_EXTENSION_NAME={request.name}",
            *own_includes,
            "-Wfatal-errors",
        ]

    def parse(self, code: HostCode, addition: str = "") -> str | None:
        """Check it against all of torch, and stop before g++ turns to the headers' templates."""
        text = f'{code.marked}{addition}\nstatic_assert(false, "{_PARSED}");\n'
        output = self._run(code, text, [*self._kit.full_flags, "-fsyntax-only"]) or ""
        if re.search(
            rf"^generated:\d+:\d+: error: static assertion failed: {_PARSED}", output, re.MULTILINE
        ):
            return None
        return output

    def declares(self, code: HostCode, name: str) -> bool:
        probe = f"#ifdef {name}\n#error\n#endif\nvoid tracereplay_probe() {{ {name}; }}"
        return not re.search(rf"{name}. was not declared", self.parse(code, probe) or "")

    def compile_thin(self, codes: list[HostCode], target: str) -> str | None:
        texts = "".join(code.text for code in codes)
        bound = _BOUND_NAME.findall(texts)
        if len(bound) != len(set(bound)):
            return "overloads are bound under one name"
        pieces = [operators_for(cpp.mask(texts), self._torch_include)]
        for code in codes:
            # One file's macros must not reach the next.
            macros = re.findall(r"^\s*#\s*define\s+(\w+)", code.text, re.MULTILINE)
            module = (
                f'#include "{INCLUDE / "module.h"}"\n'
                if includes.gives_all_of_torch(code.text)
                else ""
            )
            pieces += [module, self._optimised(code), *(f"#undef {macro}\n" for macro in macros)]
        return self._compile(codes[0], "".join(pieces), self._kit.thin_flags, target)

    def compile(self, code: HostCode, target: str) -> str | None:
        if self.compile_thin([code], target) is None:
            return None
        # Without the precompiled header, a source that asked for less than all of torch gets less.
        flags = self._kit.full_flags if includes.gives_all_of_torch(code.text) else []
        return self._compile(code, self._optimised(code), flags, target)

    def _optimised(self, code: HostCode) -> str:
        """A precompiled header fixes the optimisation level, so loops get theirs by pragma."""
        if not code.unit.is_optimised or not _LOOP.search(cpp.mask(code.text)):
            return code.marked
        marker = f'#line 1 "{code.unit.name}"\n'
        return (
            code.marked.replace(
                marker, f'#pragma GCC push_options\n#pragma GCC optimize("O2")\n{marker}', 1
            )
            + "#pragma GCC pop_options\n"
        )

    def _compile(self, code: HostCode, text: str, flags: list[str], target: str) -> str | None:
        # What follows a missing return depends on the optimisation level, so stock must decide it.
        output = self._run(code, text, [*flags, "-Werror=return-type", "-c", "-o", target])
        if output and "-Werror=return-type" in output:
            raise DeclinedError("a host function can end without returning its value")
        return output

    def _run(self, code: HostCode, text: str, flags: list[str]) -> str | None:
        (self._folder / ".host.cpp").write_text(text, encoding="utf-8")
        macros = self._kit.nvcc_macros if code.is_cuda else ()
        done = run([*self._cxx, *macros, *flags, *code.unit.flags, ".host.cpp"], self._folder)
        if re.search(r"invalid-pch|internal compiler error|Killed signal", done.stdout):
            raise DeclinedError("g++ could not use the precompiled header")
        return done.stdout if done.returncode else None
