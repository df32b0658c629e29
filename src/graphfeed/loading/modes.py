"""Carry the caller's modes to whichever thread builds a batch.

torch keeps `no_grad`, inference mode, autocast, the default device and the current CUDA stream
for each thread. Without this, what a `transform` or a `map` computes would depend on the thread
that happened to run it.
"""

import sys
import threading
from contextlib import ExitStack
from typing import Any, NamedTuple

AUTOCAST_DEVICES = ("cpu", "cuda")


class TorchModes(NamedTuple):
    """One thread's modes."""

    grad: bool
    inference: bool
    autocast: tuple[Any, ...]  # for each kind of device: the dtype, or None where it is off
    default_device: Any
    stream: Any  # None until the program uses CUDA
    thread: int

    @staticmethod
    def current() -> "TorchModes | None":
        """Those of this thread; None if the program does not use torch."""
        torch = sys.modules.get("torch")
        if not hasattr(torch, "autocast") or torch is None:
            return None
        stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None
        device = torch.empty(0).device  # `get_default_device` misses a `with` block in torch 2.3
        return TorchModes(*_autograd_modes(torch), device, stream, threading.get_ident())

    def entered(self) -> ExitStack:
        """A context in which this thread has these modes."""
        torch = sys.modules["torch"]
        stack = ExitStack()
        if self.default_device.type != "cpu":
            stack.enter_context(self.default_device)
        if self.stream is not None and self.thread != threading.get_ident():
            # On any other stream, a read would race with the model's writes.
            stack.enter_context(torch.cuda.device(self.stream.device))
            stack.enter_context(torch.cuda.stream(self.stream))
        grad, inference, autocast = _autograd_modes(torch)
        if (grad, inference, autocast) == (self.grad, self.inference, self.autocast):
            return stack
        stack.enter_context(torch.inference_mode(self.inference))
        stack.enter_context(torch.set_grad_enabled(self.grad))
        for device, dtype, now in zip(AUTOCAST_DEVICES, self.autocast, autocast, strict=True):
            if dtype != now:
                stack.enter_context(torch.autocast(device, dtype, enabled=dtype is not None))
        return stack


def _autograd_modes(torch: Any) -> tuple[bool, bool, tuple[Any, ...]]:
    autocast = tuple(_autocast_dtype(torch, device) for device in AUTOCAST_DEVICES)
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast


def _autocast_dtype(torch: Any, device: str) -> Any:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if device == "cpu":  # torch 2.3 has a function for each kind of device
        return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
