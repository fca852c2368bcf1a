"""When a layer leaves torch's own kernel for a route that is faster on a CPU.

A route has the layer's mathematics and parameters; only rounding differs. Setting ``tuned`` to
False on every module of a network gives the plain one, which tests and benchmarks compare with.
"""

import torch
from torch import Tensor, nn

_LEAST_SAMPLES = 1024  # in a batch; below that, a route's set-up costs more than it saves


class Tunable(nn.Module):
    """A layer with such a route."""

    tuned = True

    def pays(
        self,
        batch: Tensor,
        time_axis: int,
        also_low_precision: bool = False,
        also_few: bool = False,
    ) -> bool:
        """Whether to take it. Other devices and the export keep torch's kernels. So do autocast
        and small batches, unless the route gains there too."""
        if not self.tuned or batch.device.type != "cpu" or torch.compiler.is_exporting():
            return False
        if torch.is_autocast_enabled("cpu") and not also_low_precision:
            return False
        return also_few or len(batch) * batch.shape[time_axis] >= _LEAST_SAMPLES
