"""Chooses the front end for a study's TRFs, and runs it on the trials that can be fitted."""

from collections.abc import Sequence
from dataclasses import replace

from aadkit.analysis.inspection import by_subject, seconds_attended
from aadkit.analysis.responses.curves import EVERYONE
from aadkit.analysis.responses.listeners import ROLES, PreparedListener, by_role, valid_runs
from aadkit.analysis.responses.remarks import Remarks
from aadkit.analysis.responses.settings import Request, Settings
from aadkit.core import limits
from aadkit.core.display import first_few
from aadkit.core.errors import InputError
from aadkit.core.progress import with_progress
from aadkit.core.study import Fold, Study
from aadkit.frontend.assembly import Frontend
from aadkit.frontend.facts import TrialFacts
from aadkit.frontend.inputs import Inputs, check_one_kind_of_stream
from aadkit.frontend.settings import FrontendSettings
from aadkit.frontend.speech import FEATURES
from aadkit.pipeline.protocols import PROTOCOLS, split
from aadkit.pipeline.sharing import sharing_of
from aadkit.store.cache import Cache

_RATES = (128.0, 64.0)  # Hz; the most by default, and the most where that gives many weights
_MANY_WEIGHTS, _MOST_WEIGHTS = 4096, 8192  # for one channel; the latter take about 3 GB


def choose_frontend(
    facts: Sequence[TrialFacts], request: Request, said: Remarks
) -> tuple[FrontendSettings, list[str]]:
    """Return the front-end settings for all listeners, and the names of the speech features.

    The default rate is lowered where it would give too many weights. Settings that do not apply are
    reported in ``said``.
    """
    _check(facts)
    for most in _RATES:
        settings = request.frontend(facts, most)
        count = _feature_count(facts[0], settings, request)
        weights = len(ROLES) * count * len(request.settings.lag_samples(settings.rate))
        if weights <= _MANY_WEIGHTS:
            break
    remedy = "Lower --rate, shorten --lags, or give fewer features."
    limits.check("weights (roles × features × lags)", weights, _MOST_WEIGHTS, remedy)
    if request.overruled:
        said.notes.append(
            f"These front-end settings would distort a response, and do not apply: "
            f"{', '.join(request.overruled)}."
        )
    stem = request.speech.removeprefix("custom ")
    if not facts[0].audio and request.feature.needs_audio:
        said.warnings.append(f"{stem} needs audio. The streams are features, used as they are.")
        stem = "feature"
    elif not facts[0].audio and facts[0].features > 1 and stem in FEATURES.built_in:
        stem = "feature"
    return settings, [stem] if count == 1 else [f"{stem}_{n + 1}" for n in range(count)]


def _check(facts: Sequence[TrialFacts]) -> None:
    for trial in facts:
        if not trial.features:
            raise InputError(
                f"There is no speech in {trial.info}, and a response is fitted to speech. Give "
                "each talker's sound or features in the columns stream_1, stream_2 and so on."
            )
        if trial.info.subject == EVERYONE:
            raise InputError(f"Trial {trial.info.trial} has no subject. Give its listener a name.")
    check_one_kind_of_stream(facts)
    if not any(seconds_attended(trial).any() for trial in facts):
        raise InputError(
            "No trial says who is attended. Fill in the column 'attended' with a talker's number "
            "or the path of an events table."
        )
    if all(trial.silent for trial in facts):
        raise InputError(
            "Every trial has a stream that is silent from start to end, so attended and ignored "
            "speech cannot be compared. Check the stream columns."
        )


def _feature_count(trial: TrialFacts, settings: FrontendSettings, request: Request) -> int:
    inputs = Inputs(
        channels=trial.channels,
        reference=(),
        bands=(settings.band,),
        eeg_rate=trial.eeg_rate,
        stream_rate=trial.stream_rate,
        audio=trial.audio,
        features=trial.features,
        talkers=trial.talkers,
    )
    return Frontend(settings, inputs, request.feature).features


def prepare(
    study: Study,
    facts: Sequence[TrialFacts],
    request: Request,
    frontend: FrontendSettings,
    cache: Cache,
    said: Remarks,
) -> list[PreparedListener]:
    """Preprocess each listener's trials into the ``cache``, and keep those that can be fitted.

    A trial can be fitted if attention and the EEG are known for as long as the lags reach. The
    others are reported in ``said``.
    """
    lags = request.settings.lag_samples(frontend.rate)
    entries = {trial.key: entry for trial, entry in zip(facts, study.entries, strict=True)}
    reach = len(lags) / frontend.rate
    groups = by_subject([trial for trial in facts if seconds_attended(trial).sum() > reach])
    for own in groups.values():
        folds_of(own, request.settings)  # a protocol that does not suit is refused before the work
    listeners: list[PreparedListener] = []
    for own in with_progress(groups.values(), "Filtering listeners' trials"):
        one = PreparedListener.prepare(
            [(entries[t.key], t) for t in own], frontend, request.feature, cache
        )
        pairs = zip(own, one.trials_for_folds, strict=True)
        if kept := [trial for trial, signals in pairs if valid_runs(by_role(signals)[1], lags)]:
            one = replace(one, facts=kept)
            listeners.append(one.with_features_of(listeners[0]) if listeners else one)
    cause = f"{reach:.2f} s on end in which attention is known and the EEG is whole"
    if not listeners:
        raise InputError(
            f"No trial has {cause}. Check the rates and the column 'attended', or shorten --lags."
        )
    used = {trial.key for one in listeners for trial in one.facts}
    if lost := [f"{t.info.subject}/{t.info.trial}" for t in facts if t.key not in used]:
        said.warnings.append(f"These trials lack {cause}, and are left out: {first_few(lost)}.")
    return listeners


def folds_of(trials: Sequence[TrialFacts], settings: Settings) -> list[Fold]:
    """Split one listener's trials into folds for reconstruction. A single trial has none."""
    if len(trials) < 2:
        return []
    return split(sharing_of(trials), PROTOCOLS[settings.protocol], settings.folds, settings.seed)
