"""The tables of all that follows the front end: turns, scores, the tracker and the gains.

Each function here is the counterpart of the init function in the C file that it names.
"""

import math
from typing import Any

import numpy as np

from aadkit.audio.gain import GainSettings
from aadkit.audio.gain_rules import GAIN_RULES, Hold, Proportional, confidence_at
from aadkit.audio.iir import forgetting
from aadkit.core import turns
from aadkit.core.attention import SLACK, Array
from aadkit.core.errors import InputError
from aadkit.core.evidence import Evidence
from aadkit.export.c.frontend import Stages, add_fifo, described
from aadkit.export.c.tables import Section, Tables, as_fraction
from aadkit.frontend.speech.activity import FrameLevels, VoiceActivity
from aadkit.frontend.speech.conversations import Conversations
from aadkit.frontend.stage import Chain
from aadkit.models.linear.forward import ForwardModel
from aadkit.models.settings import FitSettings

_EXP_OPERATIONS = 20  # in one call of expf
_LONGEST_PATIENCE = 2**28  # windows


def _add_hop(section: Section, settings: FitSettings, rate: float, name: str, before: int) -> None:
    """Add the step, at ``rate`` Hz, that lies ``before`` the first window's end, and the hop."""
    steps, phase = divmod(settings.window * rate + SLACK, 1)
    section.ints(**{name: steps - before})
    section.clock("hop", as_fraction(settings.hop * rate), phase)


def add_turns(
    tables: Tables, chain: Chain | None, settings: FitSettings, talkers: int, features: int
) -> None:
    """Add the stages that find who speaks and with whom (turns.c), if there are any."""
    section = tables.add("levels")
    section.ints(enabled=bool(chain))
    if not chain:
        return
    stages = Stages(chain)
    levels = stages.required(FrameLevels)
    own, rate = described(levels), levels.rate_out
    section.ints(step=own["step"], is_audio=own["audio"])
    section.floats(exponent=own["exponent"])
    section.state_words += 3 * talkers
    section.operations += 4 * talkers * features * levels.rate
    _add_activity(tables.add("activity"), described(stages.required(VoiceActivity)), talkers)
    _add_conversations(tables.add("conversations"), stages.required(Conversations), talkers)
    stages.finish()

    add_fifo(section := tables.add("turns"), rate, 2 * talkers)
    _add_hop(section, settings, rate, "first_frames", before=0)
    frames = max(1, round(settings.window * rate))
    section.ints(echo_frames=round(turns.ECHO_SECONDS * rate) + 1, window_frames=frames)
    section.state_words += talkers * (1 + frames)


def _add_activity(section: Section, own: dict[str, Any], talkers: int) -> None:
    limits = ("depth", "clear", "of_range", "above_leak", "apart", "most_ratio")
    section.floats(**{name: own[name] for name in limits})
    spans = ("clear", "hangover", "floor", "lasting", "peak", "leak")
    frames = {span: max(1, own[f"{span}_frames"]) for span in spans}
    section.ints(**{f"{span}_frames": count for span, count in frames.items()})
    section.state_words += talkers * (frames["floor"] + frames["lasting"] + frames["peak"] + 1)
    section.state_words += talkers**2 * (frames["leak"] + 1)


def _add_conversations(section: Section, stage: Conversations, talkers: int) -> None:
    own, rate = described(stage), stage.rate
    section.floats(frame_seconds=1 / rate)
    for span in ("turn", "memory", "recent"):
        section.floats(**{f"{span}_forget": forgetting(own[f"{span}_seconds"], rate)})
    limits = ("holds_floor", "of_chance", "clearly", "competing")
    section.floats(**{name: own[name] for name in limits})
    section.ints(absent_frames=max(1, round(own["absent_seconds"] * rate)))
    section.ints(early_frames=max(1, round(own["absent_at_first"] * rate)))
    section.state_words += 3 * talkers + 4 * talkers**2


def add_scores(section: Section, model: ForwardModel, settings: FitSettings, talkers: int) -> None:
    """Add the model's filters, and the grid of its windows (scores.c, windows.c)."""
    eeg_lags, channels, components = model.eeg_filters.shape
    speech_lags, features, _ = model.speech_filters.shape
    reach, rate, samples = model.reach or 0, settings.frontend.rate, settings.samples
    section.ints(components=components, reach=reach, eeg_lags=eeg_lags, speech_lags=speech_lags)
    section.floats(
        eeg_filters=np.moveaxis(model.eeg_filters[::-1] * model.weights, 2, 0),
        speech_filters=np.moveaxis(model.speech_filters, 2, 0),
        usual_power=model.norm.floor * samples,
    )
    section.ints(samples=samples)
    _add_hop(section, settings, rate, "first_start", before=samples)
    overlapping = samples / (settings.hop * rate)
    section.ints(slots=(slots := math.ceil(overlapping + 1 / (settings.hop * rate)) + 1))

    scores = talkers * (2 * reach + 1)
    lagged = eeg_lags * channels + speech_lags * talkers * features
    terms = scores + reach + 2
    section.state_words += lagged + (reach + 1) * (1 + talkers) * components
    section.state_words += channels + 2 + talkers * (features + components)
    section.state_words += terms + slots * (terms + 1) + scores
    section.operations += (2 * components * (lagged + terms) + overlapping * terms) * rate


def add_tracker(tables: Tables, own: dict[str, Any], like: Evidence) -> None:
    """Add the default tracker, given what it describes for such evidence (tracker.c)."""
    _, _, talkers, delays, strengths = own["prior"].shape
    states = talkers * strengths * delays  # of one switch rate and dwell stage

    section = tables.add("likelihood")
    section.ints(strengths=strengths)
    section.floats(gains=own["gains"], costs=own["costs"])
    section.floats(common=own["common"] or 0, common_noise=own["common_noise"] or 0)
    names = ("faintest", "wildest", "settled", "most_imbalance", "prior_windows", "prior_power")
    section.floats(**{name: own[name] for name in names})
    section.running_mean("power", 1 - own["power_keep"], 1, 1)
    section.running_mean("balance", 1 - own["balance_keep"], talkers, 1)
    section.state_words += delays + talkers * (delays + 1)

    _add_markov(tables.add("markov"), own, like.hop)

    section, is_direct = tables.add("tracker"), own["chain_share"] < 1
    section.floats(fresh_share=own["fresh_share"], delay_step=like.delay_step)
    section.floats(without_turn=turns.WITHOUT_TURN)
    section.ints(is_direct=is_direct)
    if is_direct:
        section.floats(stale=1 - own["kept"])
        section.ints(hops=own["apart"])
    section.state_words += states * (1 + is_direct * own["apart"])
    per_pass = (_EXP_OPERATIONS + 9) * states + 2 * own["prior"].size
    section.operations += (1 + is_direct) * per_pass / like.hop


def _add_markov(section: Section, own: dict[str, Any], hop: float) -> None:
    prior, (delay_moves, strength_moves) = own["prior"], own["transitions"]
    rates, stages, talkers, delays, _ = prior.shape
    section.ints(rates=rates, stages=stages)
    section.floats(
        leave=own["leave"],
        rate_prior=prior[:, 0, 0].sum(axis=(1, 2)),
        plane_prior=prior.sum(axis=(0, 1, 2)).T,
        delay_moves=_as_tridiagonal_and_rank_one(delay_moves),
        strength_moves=_as_arrowhead(strength_moves),
        returning=own["forget"] / (1 - own["forget"]),
    )
    section.state_words += prior.size + stages * talkers * (stages * talkers + delays)
    sources = 2 + (talkers - 2) / stages  # from which a state can be reached
    section.operations += (2 * sources + 16) * prior.size / hop


def _as_tridiagonal_and_rank_one(matrix: Array) -> Array:
    """Reduce a (to, from) matrix to (to, 4): from below, staying, from above, and from anywhere."""
    is_far = np.abs(np.subtract(*np.indices(matrix.shape))) > 1
    anywhere = (matrix * is_far).max(axis=1)
    near = matrix - anywhere[:, None]
    assert np.allclose(near[is_far], 0, atol=1e-12), "markov.c cannot move the delays so"
    below, above = np.r_[0, near.diagonal(-1)], np.r_[near.diagonal(1), 0]
    return np.column_stack([below, near.diagonal(), above, anywhere])


def _as_arrowhead(matrix: Array) -> Array:
    """Reduce a (to, from) matrix to (state, 3): staying, to the first state, and from that."""
    inner = matrix[1:, 1:]
    assert np.array_equal(inner, np.diag(inner.diagonal())), "markov.c cannot move d′ so"
    return np.column_stack([matrix.diagonal(), matrix[0], matrix[:, 0]])


def add_gains(section: Section, settings: GainSettings, hop: float, talkers: int) -> None:
    """Add the gain rule and its limits (gains.c)."""
    rule = settings.gain_rule
    section.floats(boost=settings.boost, most_change=settings.boost * hop / settings.ramp)
    if type(rule) is Proportional:
        section.ints(rule=0)
        section.floats(unsure=confidence_at(rule.unsure), sure=confidence_at(rule.sure))
    elif type(rule) is Hold:
        section.ints(rule=1)
        section.floats(threshold=confidence_at(rule.threshold))
        section.ints(patience=math.floor(min(rule.patience / hop + SLACK, _LONGEST_PATIENCE)))
    else:
        raise InputError(
            f"the runtime lacks the gain rule {GAIN_RULES.label(rule)}. Choose default or hold, or "
            "apply your own to the probabilities in your firmware."
        )
    section.state_words += talkers
