"""The flags that several commands share. Each is named after its field in `Options`."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

import typer

from tracereplay.model import options

_PROBLEM, _MACHINE = "The problem", "The machine"
RUN_HELP = "A saved run, all its shards, or logs, which are diagnosed first."

Depth = Annotated[
    options.Depth,
    typer.Option(help="static runs no code; build compiles; run goes as far as this machine can."),
]
Attempts = Annotated[
    options.Attempts,
    typer.Option(help="Each trace's final submission, or every call that carries code."),
]
Tool = Annotated[
    str | None,
    typer.Option(
        metavar="NAME:ARGUMENT",
        help="The call that carries code in a chat transcript; NAME or :ARGUMENT will do.",
        show_default="any call with kernel_code",
    ),
]
Reference = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The reference for every trace, in place of the log's.",
        rich_help_panel=_PROBLEM,
    ),
]
Problems = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="A folder of references, for logs that hold none.",
        rich_help_panel=_PROBLEM,
    ),
]
Protocol = Annotated[
    options.Protocol | None,
    typer.Option(
        help="Whose evaluation rules to follow.",
        show_default="the trace's own harness",
        rich_help_panel=_PROBLEM,
    ),
]
Precision = Annotated[
    options.Precision | None,
    typer.Option(
        help="The dtype of inputs and weights.", show_default="the log's", rich_help_panel=_PROBLEM
    ),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        help="atol and rtol.",
        show_default="1e-4, or 1e-2 at half precision",
        rich_help_panel=_PROBLEM,
    ),
]
Device = Annotated[
    options.Device,
    typer.Option(
        help="cuda insists on a GPU; cpu emulates one; auto takes a GPU if there is one.",
        rich_help_panel=_MACHINE,
    ),
]
Arch = Annotated[
    str | None,
    typer.Option(
        help="The GPU to build for, such as 8.0 or sm_90a.",
        show_default="this GPU, else 9.0",
        rich_help_panel=_MACHINE,
    ),
]
Build = Annotated[
    options.BuildMethod,
    typer.Option(
        help="stock builds everything just as load_inline does.", rich_help_panel=_MACHINE
    ),
]
Fresh = Annotated[
    bool,
    typer.Option(
        "--fresh", help="Run again even what an earlier run has replayed.", rich_help_panel=_MACHINE
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Replay on this Ray cluster; local starts one here.",
        rich_help_panel=_MACHINE,
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        help="Attempts replayed at a time, on each machine.",
        show_default="one per core",
        rich_help_panel=_MACHINE,
    ),
]
Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        help="For loading, and for each call of a model; builds do not count.",
        rich_help_panel=_MACHINE,
    ),
]
CacheDir = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where builds and replays are kept.",
        show_default="~/.cache/tracereplay",
        rich_help_panel=_MACHINE,
    ),
]
AllowUncontained = Annotated[
    bool,
    typer.Option(
        "--allow-uncontained",
        help="Run submissions even where they cannot be contained.",
        rich_help_panel=_MACHINE,
    ),
]
Timing = Annotated[
    bool,
    typer.Option(help="On a GPU, time each kernel that passes.", rich_help_panel=_MACHINE),
]
TrustRecorded = Annotated[
    bool | None,
    typer.Option("--trust-recorded", help="Take the log's word for an unverified attempt."),
]

_FLAGS = {
    "depth": Depth,
    "attempts": Attempts,
    "tool": Tool,
    "reference": Reference,
    "problems": Problems,
    "protocol": Protocol,
    "precision": Precision,
    "tolerance": Tolerance,
    "device": Device,
    "arch": Arch,
    "build": Build,
    "ray": Ray,
    "jobs": Jobs,
    "timeout": Timeout,
    "timing": Timing,
    "cache_dir": CacheDir,
    "fresh": Fresh,
    "allow_uncontained": AllowUncontained,
}

Command = Callable[..., None]


def with_options(*names: str, **defaults: object) -> Callable[[Command], Command]:
    """Turns a command's first argument, `options`, into the named flags, or into all of them."""

    def decorate(command: Command) -> Command:
        flags = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=defaults.get(name, options.Options.model_fields[name].default),
                annotation=_FLAGS[name],
            )
            for name in names or _FLAGS
        ]
        parameters = [*list(signature(command).parameters.values())[1:], *flags]

        @wraps(command)
        def run(**arguments: object) -> None:
            chosen = {flag.name: arguments.pop(flag.name) for flag in flags}
            command(options.Options.checked(chosen), **arguments)

        vars(run)["__signature__"] = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
