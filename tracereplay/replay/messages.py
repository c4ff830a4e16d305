"""What the main process and its workers say to each other."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter

from tracereplay.build.fast.kit import Kit, Part
from tracereplay.build.request import BuildRequest
from tracereplay.build.toolchain import Toolchain
from tracereplay.model.base import Frozen, MachineFaultError
from tracereplay.model.evidence import (
    BuildError,
    Duration,
    Experiment,
    Fault,
    Launch,
    Observation,
    Raised,
)
from tracereplay.model.options import Precision, Protocol
from tracereplay.model.trace import Flaw
from tracereplay.sandbox.policy import Policy
from tracereplay.source.errors import machine_fault_in

TRIALS = 5
OUTPUT_FILE = "output.bin"
HANDOVER_FILE = "handover.pt"
KIT_FOLDER = "kit"
SUBMISSION_FILE = "submission.py"
EMULATOR_VARIABLE = "TRACEREPLAY_EMULATOR"


class Spawn(Frozen):
    policy: Policy
    environment: dict[str, str]


class Problem(Frozen):
    """All that decides the reference's answers."""

    reference: str
    protocol: Protocol
    precision: Precision | None


class BuildJob(Frozen):
    job: Literal["build"] = "build"
    request: BuildRequest
    toolchain: Toolchain
    kit: Kit | None = None
    """With one, the fast build is tried; without, the stock build is made."""
    binding_is_sound: bool = False
    emulated_arch: str | None = None
    """With one, the device code is kept for the emulator."""


class KitJob(Frozen):
    job: Literal["kit"] = "kit"
    part: Part
    toolchain: Toolchain
    arch: str


class Emulation(Frozen):
    arch: str
    budget_s: float
    """For the emulated kernels and operators of one step."""
    memory_bytes: int
    input_bytes: int


class ReferenceJob(Frozen):
    job: Literal["reference"] = "reference"
    problem: Problem
    emulation: Emulation | None = None


class Recorder(Frozen):
    library: Path
    cupti: Path


class CandidateJob(Frozen):
    job: Literal["candidate"] = "candidate"
    experiment: Experiment
    has_device: bool
    """Without one, real or emulated, the submission is only loaded, built and constructed."""
    emulation: Emulation | None
    arch: str
    recorder: Recorder | None
    builds: Path
    """The folder that built libraries come from."""
    inbox: Path


Job = Annotated[BuildJob | KitJob | ReferenceJob | CandidateJob, Field(discriminator="job")]
JOB: TypeAdapter[Job] = TypeAdapter(Job)


class Step(Frozen):
    action: Literal[
        "prepare",
        "load",
        "construct",
        "forward",  # a trial, under all of its protocol's rules
        "check",  # only the signature of forward
        "build_ahead",
        "call",  # forward, under the conditions below and with nothing handed over
        "reuse",  # new values in tensors that it has seen
        "suppress",  # with its own launches left out
        "time",
        "share",  # of its time, what PyTorch's operators take
    ]
    trial: int = 0
    new_model: bool = False
    seed: int = 0
    """Added to that of the call, and not to that of its inputs."""
    negated: bool = False
    in_float64: bool = False
    fill: float | None = None
    """For memory that PyTorch hands out fresh."""
    weights_by: Literal["name", "order", "reverse"] | None = None
    order: int | None = None
    """Of the emulator's threads. By default it changes with the trial."""

    @property
    def calls(self) -> int:
        """About how many calls' time it may take."""
        return 5 if self.action in ("reuse", "suppress", "time", "share") else 1


class Leaf(Frozen):
    """One tensor of an output. Their bytes follow each other in a file."""

    path: str
    """Such as `output[1]`."""
    shape: tuple[int, ...]
    dtype: str
    stored_as: (
        Literal[
            "bool",
            "uint8",
            "int8",
            "int16",
            "int32",
            "int64",
            "float16",
            "float32",
            "float64",
            "complex64",
            "complex128",
        ]
        | None
    )
    """None for a value that is no tensor or number."""
    on_gpu: bool = False


class StepDone(Frozen):
    reply: Literal["done"] = "done"
    raised: Raised | None = None
    obstacle: Flaw | None = None
    swallowed: tuple[Raised, ...] = ()
    launches: tuple[Launch, ...] | None = None
    leaves: tuple[Leaf, ...] = ()
    duration: Duration | None = None
    fault: Fault | None = None
    drew: bool = False
    """Whether the call drew random numbers from a seeded generator."""
    random_state: int | None = None
    changed_inputs: tuple[int, ...] = ()
    observations: tuple[Observation, ...] = ()
    torch_operators: tuple[str, ...] | None = None
    own_share: float | None = None

    def check_machine(self) -> Self:
        """Raises MachineFaultError if the step met one, even where the code caught it."""
        for raised in filter(None, (self.raised, *self.swallowed)):
            if fault := machine_fault_in(raised.message):
                raise MachineFaultError(fault)
        return self


class BuildWanted(Frozen):
    reply: Literal["build"] = "build"
    request: BuildRequest
    line: int | None


class BuildUnusable(Frozen):
    """The library last built could not be loaded."""

    reply: Literal["unusable"] = "unusable"
    error: BuildError


Reply = Annotated[StepDone | BuildWanted | BuildUnusable, Field(discriminator="reply")]
REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)
