"""Readies the device, and reads its state."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import torch

from .contract import Device, Fault
from .models.subject import NotAvailableError


def prepare(device: Device) -> None:
    if device is not Device.CUDA:
        return
    _require_driver_for(torch.version.cuda)
    if not torch.cuda.is_available():
        reason = "finds no usable GPU" if torch.version.cuda else "was built without CUDA"
        raise NotAvailableError(f"torch {torch.__version__} {reason}", Fault.MACHINE)
    turn_tf32_off()
    # A wheel with no kernels for the card raises here, and not in the model.
    (torch.ones(1, device="cuda") + 1).item()
    torch.cuda.reset_peak_memory_stats()


def _require_driver_for(built_for: str | None) -> None:
    number = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(number))
    except (OSError, AttributeError):
        return
    major, minor = number.value // 1000, number.value % 1000 // 10
    if built_for and 0 < major < int(built_for.partition(".")[0]):
        raise NotAvailableError(
            f"NVIDIA's driver is too old for torch {torch.__version__}: it runs CUDA {major}.{minor}, and this build "
            f"needs CUDA {built_for}. Update the driver, or install a build for CUDA {major}",
            Fault.MACHINE,
        )


def _loaded(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(library, mode=os.RTLD_NOLOAD)


def cuda_has_begun() -> bool:
    """If so, no fork of this process can use it. A library may have started the driver without torch's knowing."""
    try:
        started = _loaded("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
    except (OSError, AttributeError):
        started = False
    return bool(started or torch.cuda.is_initialized())


def cublas_version() -> str | None:
    """Of the library that torch has loaded, which need not be a wheel's."""
    numbers = [ctypes.c_int() for _ in range(3)]
    try:
        cublas = _loaded(f"libcublas.so.{str(torch.version.cuda).partition('.')[0]}")
        for which, number in enumerate(numbers):
            cublas.cublasGetProperty(which, ctypes.byref(number))
    except (OSError, AttributeError):
        return None
    return ".".join(str(number.value) for number in numbers)


def turn_tf32_off() -> None:
    """TF32 rounds as fp16 does, and each backend would use it in other places."""
    if hasattr(torch.backends, "fp32_precision"):
        # The older switches leave each operator to inherit from these two.
        torch.backends.fp32_precision = torch.backends.cudnn.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def synchronize() -> None:
    """Makes a device-side assert surface in the call that caused it."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def peak_bytes(device: Device) -> int | None:
    return int(torch.cuda.max_memory_allocated()) if device is Device.CUDA and torch.cuda.is_initialized() else None


def autocast_now() -> dict[str, Any]:
    if hasattr(torch, "get_autocast_dtype"):
        return {name: torch.get_autocast_dtype(name) for name in ("cpu", "cuda") if torch.is_autocast_enabled(name)}
    found = {"cpu": torch.is_autocast_cpu_enabled(), "cuda": torch.is_autocast_enabled()}
    dtypes = {"cpu": torch.get_autocast_cpu_dtype, "cuda": torch.get_autocast_gpu_dtype}
    return {device: dtypes[device]() for device, is_on in found.items() if is_on}
