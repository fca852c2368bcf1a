"""Speech features: what a model gets of each talker."""

from aadkit.core.registry import Registry

FEATURES = Registry("speech feature", "aadkit.features")


@FEATURES.register("envelope")
def _envelope() -> object:
    from aadkit.frontend.speech.gammatone import ENVELOPE

    return ENVELOPE


@FEATURES.register("onsets")
def _onsets() -> object:
    from aadkit.frontend.speech.onsets import FEATURE

    return FEATURE


@FEATURES.register("gammatone")
def _gammatone() -> object:
    from aadkit.frontend.speech.gammatone import BANDS

    return BANDS


@FEATURES.register("mel")
def _mel() -> object:
    from aadkit.frontend.speech.mel import FEATURE

    return FEATURE


@FEATURES.register("wav2vec")
def _wav2vec() -> object:
    from aadkit.frontend.speech.wav2vec import FEATURE

    return FEATURE
