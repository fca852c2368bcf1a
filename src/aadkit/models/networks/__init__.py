"""Networks and their training. Only this package imports torch for a model."""

from aadkit.core.errors import require_torch

require_torch("A network")
