"""A pretend accelerator named "pretend", for machines without one. Importing this installs it.

Its tensors keep their numbers on the host. It fails wherever a real card would: on float64, as MPS
does; on an operation that mixes its tensors with the host's; and on a tensor larger than its
memory. Installing a device cannot be undone, so tests use it in a process of their own.
"""

import math

import torch
from torch.utils import _pytree as pytree
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
_setup_privateuseone_for_python_backend(NAME)
aten = torch.ops.aten


class Card:
    """What the tests may set and read."""

    memory = 2**33  # bytes
    largest_tensor = math.inf
    has_kernels = True
    waits = 0  # times that the host needed a value from it
    operations = 0


torch.pretend.mem_get_info = lambda device: (Card.memory, Card.memory)
torch.pretend.get_amp_supported_dtype = lambda: [torch.bfloat16]

TAKE_HOST_TENSORS = {aten.copy_.default, aten.index.Tensor, aten.index_put_.default}
NEED_VALUES = {aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default}


class Held(torch.Tensor):
    """A tensor on the card."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, numbers):
        if numbers.dtype in (torch.float64, torch.complex128):
            raise TypeError("The pretend card has no float64.")
        if numbers.nbytes > Card.largest_tensor:
            raise torch.OutOfMemoryError("The pretend card is full.")
        layout = {"strides": numbers.stride(), "storage_offset": numbers.storage_offset()}
        place = {"dtype": numbers.dtype, "device": torch.device(NAME, 0)}
        held = torch.Tensor._make_wrapper_subclass(cls, numbers.shape, **layout, **place)
        held.numbers = numbers
        return held

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **kwargs or {})


def on_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.numbers if isinstance(value, Held) else value


def compute(operation, *args, **kwargs):
    tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    if operation not in TAKE_HOST_TENSORS and any(x.is_cpu and x.ndim for x in tensors):
        raise RuntimeError(f"{operation} was given a tensor of the host.")
    if not Card.has_kernels:
        raise RuntimeError("no kernel image is available for execution on the device")
    to_host = getattr(kwargs.get("device"), "type", NAME) == "cpu"
    Card.waits += to_host or operation in NEED_VALUES
    Card.operations += 1
    operation = {aten.convolution_overrideable.default: aten.convolution.default}.get(
        operation, operation
    )
    args, kwargs = pytree.tree_map(on_host, (args, kwargs))
    with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.ADInplaceOrView, True):
        result = operation(*args, **kwargs)

    def placed(numbers):  # an operation in place gives back the tensor that it was given
        given = [x for x in tensors if on_host(x) is numbers]
        return given[0] if given else Held(numbers)

    return result if to_host else pytree.tree_map_only(torch.Tensor, placed, result)


KERNELS = torch.library.Library("_", "IMPL")  # for the functions that make tensors from nothing
KERNELS.fallback(compute, "PrivateUse1")


def through_the_host(kernel):
    """torch expects a card to bring its own recurrent kernels, so these borrow the host's."""

    def recurrent(x, *rest):
        if not isinstance(x, Held):
            return kernel(x, *rest)
        waits = Card.waits
        result = kernel(*pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, (x, *rest)))
        Card.waits = waits
        return tuple(part.to(x.device) for part in result)

    return recurrent


for name in ("lstm", "gru"):
    setattr(torch._VF, name, through_the_host(getattr(torch._VF, name)))
