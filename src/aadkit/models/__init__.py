"""From signals to evidence."""

from aadkit.core.registry import Registry

# Each is a Family, or anything that a user could give as a model. They are imported on use, so
# linear models never load torch.
MODELS = Registry(
    "model",
    "aadkit.models",
    {
        "default": "aadkit.models.linear.forward:FAMILY",
        "ridge": "aadkit.models.linear.ridge:FAMILY",
        "cca": "aadkit.models.linear.cca:FAMILY",
        "csp": "aadkit.models.csp:FAMILY",
        "escnet": "aadkit.models.networks.escnet:FAMILY",
        "aadnet": "aadkit.models.networks.aadnet:FAMILY",
        "lstm": "aadkit.models.networks.lstm:FAMILY",
        "attn-gru": "aadkit.models.networks.attn_gru:FAMILY",
        "cnnt": "aadkit.models.networks.cnnt:FAMILY",
        "multiband": "aadkit.models.networks.multiband:FAMILY",
    },
)
