"""The registry of models, which turn the front end's signals into evidence."""

from aadkit.core.registry import Registry

# Each is a Family, or anything that a user could give as a model. They are imported on use, so
# linear models never load torch.
MODELS = Registry("model", "aadkit.models")


@MODELS.register("default")
def _default() -> object:
    from aadkit.models.linear.forward import FAMILY

    return FAMILY


@MODELS.register("ridge")
def _ridge() -> object:
    from aadkit.models.linear.ridge import FAMILY

    return FAMILY


@MODELS.register("cca")
def _cca() -> object:
    from aadkit.models.linear.cca import FAMILY

    return FAMILY


@MODELS.register("csp")
def _csp() -> object:
    from aadkit.models.csp import FAMILY

    return FAMILY


@MODELS.register("escnet")
def _escnet() -> object:
    from aadkit.models.networks.escnet import FAMILY

    return FAMILY


@MODELS.register("aadnet")
def _aadnet() -> object:
    from aadkit.models.networks.aadnet import FAMILY

    return FAMILY


@MODELS.register("lstm")
def _lstm() -> object:
    from aadkit.models.networks.lstm import FAMILY

    return FAMILY


@MODELS.register("attn-gru")
def _attn_gru() -> object:
    from aadkit.models.networks.attn_gru import FAMILY

    return FAMILY


@MODELS.register("cnnt")
def _cnnt() -> object:
    from aadkit.models.networks.cnnt import FAMILY

    return FAMILY


@MODELS.register("multiband")
def _multiband() -> object:
    from aadkit.models.networks.multiband import FAMILY

    return FAMILY
