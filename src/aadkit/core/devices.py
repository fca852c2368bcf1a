"""The devices on which torch computes: finding one, sharing it among jobs, and repeatable results.

torch is imported only by the functions that need it, and never for the name "cpu" alone.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from aadkit.core.errors import InputError, require_torch

if TYPE_CHECKING:
    import torch

CPU = "cpu"
_ASSUMED_BYTES = 4 * 2**30  # of a device that does not tell its memory
_FUSED = (CPU, "cuda", "mps", "xpu")  # the devices for which torch has AdamW as one kernel


class Seat(NamedTuple):
    """A worker's ``number`` from 0, ``among`` how many on its machine. It decides their card."""

    number: int = 0
    among: int = 1


_seat = Seat()


def take_seat(seat: Seat) -> None:
    """Tell this process which of its machine's workers it is."""
    global _seat
    _seat = seat


def parse_device(name: str) -> "torch.device":
    """Read a device's name, which need not be on this machine. "auto" prefers CUDA, then MPS."""
    require_torch(f"The device {name!r}")
    import torch

    if name.lower() == "auto":
        name = next((kind for kind in ("cuda", "mps") if _present(kind)), CPU)
    try:
        return torch.device(name.lower())
    except RuntimeError as error:
        raise _absent(name) from error


def _present(kind: str) -> int:
    """Count this machine's devices of one type."""
    import torch

    with suppress(RuntimeError, AttributeError):  # torch knows the type, and has no module for it
        module = torch.get_device_module(kind)
        return int(module.device_count()) if module.is_available() else 0
    return 0


def _absent(name: str) -> InputError:
    return InputError(
        f"There is no device {name!r} here. Use cpu or auto, or one that this PyTorch was built "
        "for, such as cuda, cuda:1 or mps."
    )


def cards(name: str) -> list["torch.device"]:
    """List this machine's accelerators of a name: all of its type, unless it has an index."""
    if name == CPU:
        return []
    import torch

    with suppress(InputError):
        if (device := parse_device(name)).type != CPU:
            indices = range(_present(device.type))
            return [torch.device(device.type, n) for n in indices if device.index in (None, n)]
    return []


def find_device(name: str) -> "torch.device":
    """Return this worker's device, and refuse one that is absent or that torch cannot use."""
    if (device := parse_device(name)).type == CPU:
        return device
    if not (found := cards(name)):
        raise _absent(name)
    return _tried(found[_seat.number % len(found)])


def check_device(name: str) -> None:
    """Refuse, before any work, a device of which some card would fail a job."""
    if name != CPU:
        find_device(name)
        for card in cards(name):
            _tried(card)


@cache
def _tried(device: "torch.device") -> "torch.device":
    """Compute something small, since a build of torch also counts cards that it has no code for."""
    import torch

    try:
        with computing(device):
            ones = torch.ones(2, 2, device=device)
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"PyTorch {torch.__version__} cannot compute on {device} "
            f"({str(error).strip().splitlines()[0]}). Install a build for this card from "
            "pytorch.org, such as that for CUDA 12.6 for a V100, or use --device cpu."
        ) from error
    return device


def memory_share(device: "torch.device") -> int:
    """Return the bytes of an accelerator's memory that are this worker's, among those who share it.

    It goes by the whole memory and not by what is free, so that batches are cut alike in every run.
    """
    import torch

    total, module = _ASSUMED_BYTES, torch.get_device_module(device.type)
    if hasattr(module, "mem_get_info"):
        total = module.mem_get_info(device)[1]
    elif hasattr(module, "recommended_max_memory"):
        total = module.recommended_max_memory()
    return int(total // -(-_seat.among // max(1, _present(device.type))))


def adamw(
    groups: list[dict[str, Any]], device: "torch.device", **rates: Any
) -> "torch.optim.AdamW":
    """Make the optimiser, as one kernel where torch has that for the device."""
    import torch

    return torch.optim.AdamW(groups, fused=device.type in _FUSED or None, **rates)


@contextmanager
def computing(device: "torch.device") -> Iterator[None]:
    """Surround all work on a device, so that it repeats and a lack of memory gets advice."""
    if device.type == CPU:
        yield
        return
    import torch

    try:
        with _exact_cuda() if device.type == "cuda" else ExitStack():
            yield
    except RuntimeError as error:  # MPS raises no class of its own
        if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
            raise
        raise InputError(
            f"The device {device} ran out of memory. Close other programs that use it, lower "
            "--jobs or training.batch, or give --precision bfloat16 or a shorter window."
        ) from error


@contextmanager
def _exact_cuda() -> Iterator[None]:
    """Choose deterministic kernels and full float32 for a block, and then restore the user's."""
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which cuBLAS needs to repeat
    cudnn: Any = torch.backends.cudnn
    wanted: list[tuple[Any, str, object]] = [
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
        *((part, "fp32_precision", "ieee") for part in (cudnn.conv, cudnn.rnn)),
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
    ]
    with ExitStack() as undo:
        for owner, name, value in wanted:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        if not torch.are_deterministic_algorithms_enabled():
            # A user's network may have a layer without such a kernel, and should still train.
            torch.use_deterministic_algorithms(True, warn_only=True)
            undo.callback(torch.use_deterministic_algorithms, False)
        undo.enter_context(sdpa_kernel(SDPBackend.MATH))  # the fused kernels' gradients vary
        yield


def random_state(device: "torch.device") -> dict[str, "torch.Tensor"]:
    """Return the state of each generator that work on a device draws from, by the device's type."""
    import torch

    states, module = {CPU: torch.get_rng_state()}, torch.get_device_module(device.type)
    if hasattr(module, "get_rng_state") and device.type != CPU:
        states[device.type] = module.get_rng_state(device)
    return states


def set_random_state(device: "torch.device", states: dict[str, "torch.Tensor"]) -> None:
    """Restore what ``random_state`` gave. That of another type of device is passed over."""
    import torch

    torch.set_rng_state(states[CPU])
    if device.type != CPU and device.type in states:
        torch.get_device_module(device.type).set_rng_state(states[device.type], device)


@contextmanager
def seeded(seed: int, device: "torch.device") -> Iterator[None]:
    """Compute on a device from a seed, and leave the caller's random state as it was."""
    import torch

    before = random_state(device)
    try:
        with computing(device):
            torch.manual_seed(seed)
            yield
    finally:
        set_random_state(device, before)
