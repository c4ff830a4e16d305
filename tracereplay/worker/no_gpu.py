"""Lets a submission load and build where no GPU is used."""

import re
import traceback
from types import SimpleNamespace
from typing import NoReturn

import torch

_NEEDS_DRIVER = re.compile(
    r"NVIDIA driver|CUDA[ -]capable|CUDA driver|CUDA error|libcuda|CUDA GPUs|active drivers"
    r"|with CUDA"
)
_GPU_CODE = re.compile(
    r"/(torch/cuda|torch/backends/cudnn|triton/backends|cupy\w*|numba/cuda|pycuda)/"
)


class GpuNeeded(BaseException):
    """Not an Exception, so that a fallback's handler does not take it for the kernel's failing."""


class AbsentGpu:
    """Answers questions about the GPU, so that guards take its branch, but refuses its use."""

    def __init__(self, arch: str) -> None:
        self.was_needed = False
        major, minor = map(int, arch.rstrip("af").split("."))
        answers = {
            "is_available": True,
            "is_bf16_supported": major >= 8,
            "device_count": 1,
            "current_device": 0,
            "get_device_capability": (major, minor),
            "get_device_properties": _Properties(major=major, minor=minor, refuse=self._refuse),
            "is_current_stream_capturing": False,
            "empty_cache": None,
            "synchronize": None,
        }
        for name, answer in answers.items():
            setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        torch.cuda._lazy_init = torch.cuda.get_device_name = self._refuse

    def notice(self, error: BaseException) -> None:
        """Some code goes to the driver directly, and fails in its own way."""
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
        if not getattr(error, "from_build", False):
            self.was_needed |= bool(
                _NEEDS_DRIVER.search(str(error)) or any(map(_GPU_CODE.search, files))
            )

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self.was_needed = True
        raise GpuNeeded


class _Properties(SimpleNamespace):
    def __getattr__(self, name: str) -> object:
        return self.refuse()
