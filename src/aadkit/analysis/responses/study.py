"""Runs the whole analysis of TRFs on a study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from aadkit.analysis.responses import forward, reconstruction, remarks, shifts
from aadkit.analysis.responses.clusters import ALPHA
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
from aadkit.evaluation.measures.effects import Effects, check_effects, effects
from aadkit.evaluation.measures.variables import on_missing
from aadkit.frontend.data_warnings import left_out_warnings, stimulus_artifact_warnings
from aadkit.frontend.facts import TrialFacts, cap_of
from aadkit.frontend.inputs import channels_asked_for
from aadkit.io.eeg import montages
from aadkit.pipeline.fitting import survey
from aadkit.store.cache import Cache

# Noisy EEG is best predicted with far more, which only scales a response down and blurs it.
_MAX_RIDGE = 1.0
_HOPELESS_RIDGE = 100.0
_BY_CONDITION = ("trf", "gfp", "peaks", "difference", "clusters", "listeners")


def analyse(study: Study, request: Request, cache: Cache) -> Responses:
    """Fit and test every listener's TRFs in each condition, and reconstruct the speech.

    One trial is held in memory at a time, and the filtered signals wait in the ``cache``.
    """
    settings = request.settings
    with error_context(study.source):
        check_effects(study.table, settings.compare, settings.adjust)
    facts = survey(study)
    said = Remarks(notes=left_out_warnings(facts))
    said.warnings += on_missing(study.table, settings.compare, settings.adjust)
    if study.is_simulated:
        said.notes.insert(0, "The data are simulated, not recordings of people.")
    spelt = {name.casefold(): name for trial in facts[::-1] for name in trial.channels}
    places = {spelt[name.casefold()]: place for name, place in _electrode_positions(facts).items()}
    with error_context(study.source):
        frontend, features = choose_frontend(facts, request, said)
        lags = settings.lag_samples(frontend.rate)
        listeners = prepare(study, facts, request, frontend, cache, said)
        conditions = _by_condition(listeners, settings.pool_conditions)
        ridge = settings.ridge or _best_ridge(list(chain(*conditions.values())), lags, said)
        shared = _Shared(
            lags, frontend.rate, ridge, features, spelt, places, settings.seed, len(conditions)
        )
        parts = {name: _tables(own, shared, said) for name, own in conditions.items()}
        correlations = _reconstruct(listeners, settings, said)
    tables = {name: _stacked({c: own[name] for c, own in parts.items()}) for name in _BY_CONDITION}
    compared = _effects(correlations, study.table, settings)
    if len(conditions) > 1:
        correlations = correlations.merge(study.table[["subject", "trial", "condition"]])
        said.notes.append(remarks.on_conditions(len(conditions)))
    said.warnings += remarks.on_sizes(facts, tables["listeners"])
    said.warnings += stimulus_artifact_warnings(facts, asked=channels_asked_for(facts, frontend))
    channels = dict.fromkeys(tables["trf"]["channel"].unique())
    run = {
        "source": study.source,
        "settings": settings.as_data(),
        "frontend": frontend.as_data(),
        "ridge": ridge,
        "unit": remarks.shared_unit(facts, tables["listeners"]),
        "features": features,
        "positions": {name: places[name] for name in channels if name in places},
        **{kind: list(dict.fromkeys(sentences)) for kind, sentences in asdict(said).items()},
    }
    return Responses(
        **tables,
        reconstruction=correlations,
        effects=compared.tests,
        effect_points=compared.points,
        effect_means=compared.means,
        run=run,
    )


class _Shared(NamedTuple):
    """What the TRFs of all conditions have in common, so that they can be compared.

    Attributes
    ----------
    lags, rate, ridge
        The lags in samples, their rate in Hz, and the penalty.
    features
        The names of the speech features.
    spelt, places
        Each channel's spelling by its name in lower case, and the known positions.
    seed, family
        The seed of the tests, and the number of conditions that their p-values are corrected for.
    """

    lags: range
    rate: float
    ridge: float
    features: Sequence[str]
    spelt: Mapping[str, str]
    places: Mapping[str, Position]
    seed: int
    family: int


def _by_condition(
    listeners: Sequence[PreparedListener], pooled: bool
) -> dict[str, list[PreparedListener]]:
    """Give each condition its listeners, each with only that condition's trials."""
    found: dict[str, list[PreparedListener]] = defaultdict(list)
    for one in listeners:
        names = ["" if pooled else trial.info.condition for trial in one.facts]
        for name in dict.fromkeys(names):
            found[name].append(
                replace(one, facts=list(compress(one.facts, map(name.__eq__, names))))
            )
    return dict(sorted(found.items()))


def _tables(
    listeners: Sequence[PreparedListener], shared: _Shared, said: Remarks
) -> dict[str, pd.DataFrame]:
    """Fit and test one condition's TRFs, and return its tables by name."""
    competing = {one.subject: any(t.talkers > 1 for t in one.facts) for one in listeners}
    if len(set(competing.values())) > 1:
        raise InputError(
            f"Subject {min(competing, key=competing.__getitem__)} has one talker throughout, and "
            "others have several, so their responses cannot be averaged. Give the two kinds of "
            "trial their own names in the column 'condition'."
        )
    seconds, features = np.array(shared.lags) / shared.rate, shared.features
    noise = ShiftNull(seconds, shared.seed)
    fits = [_fit(one, shared, noise, said) for one in with_progress(listeners, "Fitting responses")]
    weights = {one.subject: own for one, (_, own) in zip(listeners, fits, strict=True)}
    trf = trf_table(weights, features, seconds)
    if not (any_ignored := any(competing.values())):  # that role was fitted to silence
        trf = trf[trf["role"] == ROLES[0]].reset_index(drop=True)
    p = {name: np.minimum(1, shared.family * own) for name, own in noise.p_values().items()}
    power, peaks = peak_tables(trf, p)
    said.notes += remarks.on_noise(noise.unknown)
    difference, found = difference_tables(
        weights if any_ignored else {}, noise, features, seconds, shared.places, shared.seed, said
    )
    p_values = (shared.family * found["p"]).clip(upper=1)
    found = found.assign(p=p_values, significant=p_values < ALPHA)
    table = pd.DataFrame(row for row, _ in fits)
    return dict(zip(_BY_CONDITION, (trf, power, peaks, difference, found, table), strict=True))


def _stacked(parts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join one table of each condition, with the column ``condition`` if there are several."""
    first, *others = parts.values()
    if not others:
        return first
    named = [part.assign(condition=name) for name, part in parts.items()]
    table = pd.concat([part for part in named if len(part)] or named[:1], ignore_index=True)
    for column in [*first.select_dtypes("category"), "condition"]:  # the TRFs have millions of rows
        table[column] = pd.Categorical(table[column], list(table[column].unique()))
    return table


def _effects(correlations: pd.DataFrame, trials: pd.DataFrame, settings: Settings) -> Effects:
    """Test the effects of columns on each role's held-out correlation."""
    scores = correlations[["subject", "trial"]].assign(
        method="reconstruction, " + correlations["role"].astype(str),
        score=correlations["r"],
        weight=correlations["seconds"],
    )
    return effects(scores, trials, settings.compare, settings.adjust)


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
    listener: PreparedListener, shared: _Shared, noise: ShiftNull, said: Remarks
) -> tuple[dict[str, object], Weights]:
    """Fit one listener's TRFs, add them to the null, and return their table row and weights."""
    response = forward.fit(listener.trials, shared.lags, shared.ridge)
    subject, spelt = listener.subject, shared.spelt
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
