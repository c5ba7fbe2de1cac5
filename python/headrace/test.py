"""What this machine and this build have. Asking takes no memory on a GPU."""

from __future__ import annotations

from headrace import _core


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: tuple[int, int] | None = None) -> bool:
    """`cuda_only` always holds, since every GPU here is a CUDA one."""
    major, minor = min_cuda_compute_capability or (0, 0)
    return _core.is_gpu_available(major, minor)


def gpu_device_name() -> str:
    """The first GPU's name, or the empty string."""
    return _core.gpu_device_name()


def is_built_with_cuda() -> bool:
    return _core.is_built_with_cuda()


is_built_with_gpu_support = is_built_with_cuda
