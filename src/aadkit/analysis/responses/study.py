"""Runs the whole analysis of TRFs on a study."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import chain

import numpy as np
import pandas as pd

from aadkit.analysis.responses import forward, reconstruction, remarks, shifts
from aadkit.analysis.responses.listeners import ROLES, PreparedListener
from aadkit.analysis.responses.noise import ShiftNull, Weights
from aadkit.analysis.responses.preparation import choose_frontend, folds_of, prepare
from aadkit.analysis.responses.remarks import Remarks
from aadkit.analysis.responses.result import Responses
from aadkit.analysis.responses.settings import Request, Settings
from aadkit.analysis.responses.tables import difference_tables, peak_tables, trf_table
from aadkit.core.attention import Array
from aadkit.core.channels import Position, fold_case
from aadkit.core.errors import InputError, error_context
from aadkit.core.progress import with_progress
from aadkit.core.study import Study
from aadkit.frontend.data_warnings import left_out_warnings, stimulus_artifact_warnings
from aadkit.frontend.facts import TrialFacts, cap_of
from aadkit.frontend.inputs import channels_asked_for
from aadkit.io.eeg import montages
from aadkit.pipeline.fitting import survey
from aadkit.store.cache import Cache

# Noisy EEG is best predicted with far more, which only scales a response down and blurs it.
_MAX_RIDGE = 1.0
_HOPELESS_RIDGE = 100.0


def analyse(study: Study, request: Request, cache: Cache) -> Responses:
    """Fit and test every listener's TRFs, and reconstruct the speech.

    One trial is held in memory at a time, and the filtered signals wait in the ``cache``.
    """
    facts, settings = survey(study), request.settings
    said = Remarks(notes=left_out_warnings(facts))
    if study.is_simulated:
        said.notes.insert(0, "The data are simulated, not recordings of people.")
    spelt = {name.casefold(): name for trial in facts[::-1] for name in trial.channels}
    with error_context(study.source):
        frontend, features = choose_frontend(facts, request, said)
        lags = settings.lag_samples(frontend.rate)
        listeners = prepare(study, facts, request, frontend, cache, said)
        ridge = settings.ridge or _best_ridge(listeners, lags, said)
        seconds = np.array(lags) / frontend.rate
        noise = ShiftNull(seconds, settings.seed)
        fits = [
            _fit(one, lags, ridge, spelt, noise, said)
            for one in with_progress(listeners, "Fitting responses")
        ]
        correlations = _reconstruct(listeners, settings, said)
    table = pd.DataFrame(row for row, _ in fits)
    weights = {one.subject: own for one, (_, own) in zip(listeners, fits, strict=True)}
    trf = trf_table(weights, features, seconds)
    power, peaks = peak_tables(trf, noise.p_values())
    said.notes += remarks.on_noise(noise.unknown)
    channels = list(trf["channel"].cat.categories)
    places = {spelt[name.casefold()]: place for name, place in _electrode_positions(facts).items()}
    difference, found = difference_tables(
        weights, noise, features, seconds, places, settings.seed, said
    )
    said.warnings += remarks.on_sizes(facts, table)
    said.warnings += stimulus_artifact_warnings(facts, asked=channels_asked_for(facts, frontend))
    run = {
        "source": study.source,
        "settings": settings.as_data(),
        "frontend": frontend.as_data(),
        "ridge": ridge,
        "unit": remarks.shared_unit(facts, table),
        "features": features,
        "positions": {name: places[name] for name in channels if name in places},
        **asdict(said),
    }
    return Responses(trf, power, peaks, difference, found, correlations, table, run)


def _best_ridge(listeners: Sequence[PreparedListener], lags: range, said: Remarks) -> float:
    """Cross-validate one ridge for all listeners, so that their TRFs are shrunk alike.

    It is capped at ``_MAX_RIDGE``.
    """
    each = [
        forward.cross_validated_r2(one.trials, lags)
        for one in with_progress(listeners, "Choosing the ridge")
    ]
    best = float(forward.RIDGES[np.mean(each, axis=0).argmax()])
    if best >= _HOPELESS_RIDGE:
        said.warnings.append(
            "The responses hardly predict held-out EEG, so a listener's weights are mostly noise. "
            "Besides too little data, the usual cause is timing: try `aadkit inspect --alignment`."
        )
    return min(best, _MAX_RIDGE)


def _fit(
    listener: PreparedListener,
    lags: range,
    ridge: float,
    spelt: Mapping[str, str],
    noise: ShiftNull,
    said: Remarks,
) -> tuple[dict[str, object], Weights]:
    """Fit one listener's TRFs, add them to the null, and return their table row and weights."""
    response, subject = forward.fit(listener.trials, lags, ridge), listener.subject
    if not response.rows.any():
        raise InputError(
            f"No channel of subject {subject} works through a trial. `aadkit inspect` lists the "
            "electrodes; leave the listener out with --subject."
        )
    names = np.array([spelt[name.casefold()] for name in listener.frontend.inputs.channels])
    worked, settings = response.rows > 0, listener.frontend.settings

    def by_channel(weights: Array) -> Weights:
        """Split (..., lag, role × feature, channel) weights by the channels that worked."""
        shaped = weights.reshape(*weights.shape[:-2], len(ROLES), -1, len(names))
        return dict(
            zip(names[worked].tolist(), np.moveaxis(shaped, (-1, -4), (0, -1))[worked], strict=True)
        )

    weights = by_channel(response.weights)
    shifted, covariance = shifts.shifted_weights(listener.trials, response, settings.rate)
    noise.add(subject, weights, by_channel(shifted), covariance[np.ix_(worked, worked)])
    wanted = fold_case(settings.channels or list(cap_of(listener.facts)))
    absent = sorted({spelt[name] for name in wanted - fold_case(settings.exclude)} - set(weights))
    partial = names[worked & (response.rows < response.rows.max())].tolist()
    said.notes += remarks.on_channels(subject, absent, partial)
    row = {
        "subject": subject,
        "trials": len(listener.facts),
        "seconds": response.rows.max() / settings.rate,
        "channels": len(weights),
        "eeg_sd": np.median(response.eeg_sd[worked]),
    }
    return row, weights


def _reconstruct(
    listeners: Sequence[PreparedListener], settings: Settings, said: Remarks
) -> pd.DataFrame:
    rows, splits, alone = [], [], []
    for one in with_progress(listeners, "Reconstructing speech"):
        folds = folds_of(one.facts, settings)
        rows += reconstruction.correlations(one.trials_for_folds, folds, one.frontend.settings)
        splits.append((one.facts, folds))
        alone += [] if folds else [one.subject]
    table = pd.DataFrame(rows, columns=reconstruction.COLUMNS)
    said.warnings += remarks.on_sharing(splits)
    said.notes += remarks.on_reconstruction(alone, table)
    return table


def _electrode_positions(facts: Sequence[TrialFacts]) -> dict[str, Position]:
    """Locate the channels cap by cap, since a numbered cap is known only as a whole.

    The first cap to place a name wins.
    """
    distinct = {trial.channels: trial for trial in facts[::-1]}
    found = (montages.locate(cap_of([trial])) for trial in distinct.values())
    return dict(chain.from_iterable(places.items() for places in found))
