"""What an exception's text says about its cause, whether it was raised here or found in a log."""

import re

from tracereplay.model.base import words
from tracereplay.model.category import Category
from tracereplay.model.evidence import Raised
from tracereplay.model.trace import Flaw

KERNEL_TOOLKITS = words(
    "triton cupy numba pycuda tilelang cutlass cuda taichi warp helion tvm nvmath"
)
_REAL_PACKAGES = KERNEL_TOOLKITS | words(
    "accelerate apex bitsandbytes causal_conv1d cudnn cuequivariance cv2 deepspeed dgl "
    "diffusers e3nn einops fairscale fbgemm_gpu fla flash_attn flash_attn_interface flashinfer "
    "jax jaxtyping kernelbench kornia liger_kernel mamba_ssm matplotlib mpi4py natten networkx "
    "ninja numpy nvidia nvtx onnx opt_einsum packaging pandas PIL pybind11 pykeops pynvml "
    "pytest quack safetensors scipy sgl_kernel sklearn sympy tensorflow tensorrt thunderkittens "
    "timm torch_geometric torch_scatter torch_sparse torch_tensorrt torchao torchaudio "
    "torchdiffeq torchvision tqdm transformer_engine transformers vllm xformers yaml"
)
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_OUT_OF_MEMORY = re.compile(
    r"CUDA out of memory|CUDA error: out of memory|_STATUS_ALLOC_FAILED|cudaErrorMemoryAllocation"
)
_ILLEGAL_ACCESS = re.compile(
    r"an illegal memory access|misaligned address|device-side assert|invalid address space"
    r"|operation not supported on global/shared address space"
)
_REFUSED_LAUNCH = re.compile(
    r"invalid configuration argument|too many resources requested"
    r"|too many blocks in cooperative launch"
    r"|CUDA error: invalid argument|out of resource: "
)
_DEVICE_CRASH = re.compile(
    r"an illegal instruction|unspecified launch failure|hardware stack error"
    r"|invalid program counter"
)
_PASSING_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|Input/output error"
    r"|File too large|File size limit exceeded"
    r"|PytorchStreamWriter failed|inline_container.*unexpected pos|basic_ios::clear: iostream error"
    r"|uncorrectable ECC|busy or unavailable|CUDA (driver )?initialization failed"
    r"|CUDA unknown error|^FAILED: \[code=1(37|43|53)\]"
    r"|^(Killed|Terminated)$|(Killed|Terminated) signal terminated program"
    r"|(died due to|terminated with) signal (9|15|25)\b|died with <Signals\.SIG(KILL|TERM)"
    r"|ninja: build stopped: interrupted|virtual memory exhausted|cc1plus: out of memory"
)
_BEYOND_THIS_MACHINE = {
    "it was built for another GPU": re.compile(
        r"no kernel image is available|PTX was compiled with an unsupported"
    ),
    "it needs several GPUs": re.compile(
        r"invalid device ordinal|env:// rendezvous|process group has not been initialized"
        r"|\bNCCL error"
        r"|^'(LOCAL_RANK|RANK|WORLD_SIZE|MASTER_ADDR)'$"
    ),
    "it reaches outside its sandbox": re.compile(
        r"Read-only file system|\[Errno 13\]|Network is unreachable|failure in name resolution"
    ),
    "this machine is short of memory or disk": re.compile(
        r"No space left on device|DefaultCPUAllocator"
    ),
    "the GPU is not in working order": re.compile(
        r"uncorrectable ECC|busy or unavailable|driver on your system is too old"
        r"|driver version is insufficient"
        r"|No CUDA GPUs are available|CUDA (driver )?initialization failed|CUDA unknown error"
    ),
}


def machine_fault_in(text: str) -> str | None:
    """The line that tells of a fault which may pass. Compilers indent the code that they quote."""
    lines = (line for line in text.splitlines() if not line.startswith(" "))
    return next((line[-300:] for line in lines if _PASSING_FAULT.search(line)), None)


def is_out_of_memory(raised: Raised) -> bool:
    return raised.type == "OutOfMemoryError" or bool(_OUT_OF_MEMORY.search(raised.message))


def missing_package(raised: Raised) -> str | None:
    """A real package that is merely not installed, as opposed to one that the agent made up."""
    missing = _MISSING_MODULE.search(raised.message)
    return missing[1] if missing and missing[1] in _REAL_PACKAGES else None


def obstacle_behind(raised: Raised) -> Flaw | None:
    """Why this machine, and not the code, is to blame; None if it is not."""
    if package := missing_package(raised):
        return Flaw(
            category=Category.MISSING_TOOL, message=f"the package {package} is not installed here"
        )
    if "Failed to find C compiler" in raised.message or "libcuda.so cannot found" in raised.message:
        return Flaw(category=Category.MISSING_TOOL, message=raised.message)
    for reason, pattern in _BEYOND_THIS_MACHINE.items():
        if pattern.search(raised.message):
            return Flaw(
                category=Category.UNSUPPORTED, message=f"{reason} ({raised.type}: {raised.message})"
            )
    return None


def gpu_fault(text: str) -> Category | None:
    if _ILLEGAL_ACCESS.search(text):
        return Category.ILLEGAL_MEMORY_ACCESS
    if _DEVICE_CRASH.search(text):
        return Category.CRASH
    if _REFUSED_LAUNCH.search(text):
        return Category.LAUNCH_FAILED
    return Category.OUT_OF_MEMORY if _OUT_OF_MEMORY.search(text) else None
