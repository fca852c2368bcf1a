"""The registry of trackers, which turn a model's evidence into decisions."""

from aadkit.core.registry import Registry

TRACKERS = Registry("tracker", "aadkit.trackers")


@TRACKERS.register("default")
def _default() -> object:
    from aadkit.trackers.calibrated import Calibrated

    return Calibrated


@TRACKERS.register("window")
def _window() -> object:
    from aadkit.trackers.rules import Window

    return Window


@TRACKERS.register("persistence")
def _persistence() -> object:
    from aadkit.trackers.rules import Persistence

    return Persistence


@TRACKERS.register("ema")
def _ema() -> object:
    from aadkit.trackers.rules import Ema

    return Ema


@TRACKERS.register("hmm")
def _hmm() -> object:
    from aadkit.trackers.hmm import Hmm

    return Hmm


@TRACKERS.register("hmm-lag")
def _hmm_lag() -> object:
    from aadkit.trackers.hmm import HmmLag

    return HmmLag


@TRACKERS.register("hmm-offline")
def _hmm_offline() -> object:
    from aadkit.trackers.hmm import HmmOffline

    return HmmOffline


@TRACKERS.register("viterbi")
def _viterbi() -> object:
    from aadkit.trackers.hmm import Viterbi

    return Viterbi


@TRACKERS.register("sgad")  # last, so that looking up the name of another never loads PyTorch
def _sgad() -> object:
    from aadkit.trackers.sgad import Sgad

    return Sgad
