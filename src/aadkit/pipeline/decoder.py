"""The Decoder: a front end, a model and a tracker that are fitted, used and saved together."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import starmap
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from aadkit.audio.gain import GainSettings
from aadkit.core.arguments import as_list, as_path, expect
from aadkit.core.attention import Array
from aadkit.core.display import html_card
from aadkit.core.errors import InputError, choose, error_context
from aadkit.core.evidence import Decisions, Evidence
from aadkit.core.mismatch import with_mismatches
from aadkit.core.progress import log
from aadkit.core.study import Study
from aadkit.core.trial import Trial
from aadkit.frontend.caps import match_channels
from aadkit.frontend.delays import Delay
from aadkit.frontend.fingerprints import fingerprint_eeg
from aadkit.frontend.inputs import Inputs, describe_streams
from aadkit.frontend.signals import Signals
from aadkit.models.selection import choose_model
from aadkit.pipeline import diagnostics, latency, weights
from aadkit.pipeline.config import Config, ConfigSource, Learner
from aadkit.pipeline.engine import Adaptation, Engine, InputFormat, trial_chunks
from aadkit.pipeline.feature_store import preprocess
from aadkit.pipeline.model_file import ModelFile, write_model
from aadkit.pipeline.parts import FittedParts, Prior, UnfittedParts
from aadkit.pipeline.stream import SteeredStream, Stream, input_format, reasons_not_streamable
from aadkit.pipeline.verdict import Verdict
from aadkit.trackers.base import Tracker, decide
from aadkit.trackers.selection import make_tracker, tracker_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Decoder:
    """Tells from a listener's EEG which talker they attend to.

    An argument that is left out comes from ``config``, or has its default.

    Parameters
    ----------
    model
        A name such as ``"ridge"`` or ``"escnet:eeg_kernel=33"``, a scikit-learn regressor or
        classifier, a ``Model``, or a torch network.
    objective
        The loss of a network: ``"ce"`` or ``"crf"``.
    tracker
        A name such as ``"hmm"`` or ``"ema:alpha=0.9"``, or a ``Tracker``.
    speech
        A feature's name such as ``"mel"``, a function, or a subclass of ``Stage``.
    window, hop
        The length of a window and the step between two, in seconds.
    electrodes, candidates
        Use only so many electrodes: the best of all, or of the candidates, which are names.
    published
        Whether a network gets its paper's sizes, front end and training.
    epochs, seed, device, precision
        The settings for training a network.
    config
        Further settings, as a TOML file or a mapping; see docs/settings.md.
    """

    def __init__(
        self,
        model: Any = None,
        objective: str | None = None,
        tracker: str | Tracker | None = None,
        *,
        speech: Any = None,
        window: float | None = None,
        hop: float | None = None,
        electrodes: int | None = None,
        candidates: Sequence[str] | None = None,
        published: bool | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        config: ConfigSource = None,
    ) -> None:
        chosen = Config.read(
            config,
            objective=objective,
            speech=speech,
            window=window,
            hop=hop,
            electrodes=electrodes,
            candidates=candidates,
            published=published,
            epochs=epochs,
            seed=seed,
            device=device,
            precision=precision,
        )
        if model is None and "model" in chosen.model_fields_set:
            model = chosen.one("model")
        tracker = chosen.one("tracker") if tracker is None else tracker
        # The request never changes. A fit replaces the other two, and only once it has succeeded.
        self._unfitted = UnfittedParts.of(chosen, model, make_tracker(tracker, chosen.trackers))
        self._parts: FittedParts | None = None
        self._adaptation: Adaptation | None = None

    def fit(
        self,
        trials: Iterable[Trial],
        *,
        prior: "Decoder | str | PathLike[str] | None" = None,
        cache: str | PathLike[str] | None = None,
    ) -> Self:
        """Learn one model from all the trials, and then the tracker from held-out evidence.

        Parameters
        ----------
        trials
            The labelled training trials.
        prior
            A decoder, or its file, that was fitted on other listeners. Its model, front end and
            channels are taken over and adapted to these trials. A trial that it was trained on
            gives no held-out evidence.
        cache
            A folder in which features wait on disk, and from which an interrupted fit resumes.

        Returns
        -------
        Decoder
            This decoder. A fit that is refused changes nothing.
        """
        expect("prior", prior, Decoder | str | PathLike | None, "a fitted Decoder, or its file")
        if isinstance(prior, Decoder):
            start = Prior(prior.parts.scorer, prior.parts.provenance)
        elif prior is not None:
            feature, file = self._unfitted.learner.feature, ModelFile.read(as_path("prior", prior))
            scorer = file.scorer("cpu", self._unfitted.model, feature if feature.name else None)
            start = Prior(scorer, file.provenance)
        else:
            start = None
        folder = None if cache is None else as_path("cache", cache)
        self._parts, self._adaptation = self._unfitted.fit(Study.of(trials), start, folder), None
        return self

    def decode(self, trial: Trial) -> Decisions:
        """Give each talker's probability in each window of a trial, without using its labels.

        The trial is fed to the same engine as a stream, unless some part looks ahead. If it has
        one talker, that is the first, and other passages of its sound compete as they did in the
        fit.
        """
        trial = self._with_rivals(trial)
        if self.lookahead or self.parts.scorer.why_not_streamable:
            decisions = decide(self.parts.tracker, self.evidence(trial))
        else:
            with self._engine_for(trial, self._adaptation) as (engine, chunks):
                decisions = Decisions.join([*starmap(engine.push, chunks), engine.finish()])
        if not len(decisions):
            log.warning("%s is shorter than one window, and gets no decision.", trial.info)
        for sentence in diagnostics.decision_warnings(decisions):
            log.warning("%s: %s", trial.info, sentence)
        return replace(decisions, lookahead=self.lookahead)

    def evidence(self, trial: Trial) -> Evidence:
        """Give the model's score for each talker in each window of a trial, before tracking."""
        scorer, trial = self.parts.scorer, self._with_rivals(trial)
        if scorer.why_not_streamable:
            signals = self._whole_signals(trial)
            with error_context(trial.info):
                return scorer.evidence(signals)
        with self._engine_for(trial) as (engine, chunks):
            evidence = Evidence.join(list(starmap(engine.score, chunks)))
        return evidence.labelled(trial.attention)

    def _with_rivals(self, trial: Trial) -> Trial:
        _expect_trial(trial)
        return with_mismatches(trial, self.inputs.talkers - 1) if self.inputs.features else trial

    @contextmanager
    def _engine_for(
        self, trial: Trial, adaptation: Adaptation | None = None
    ) -> Iterator[tuple[Engine, Iterator[tuple[Array, list[Array]]]]]:
        """Yield a fresh engine and the trial's chunks, and then warn of bad electrodes."""
        scorer, frontend = self.parts.scorer, self.parts.scorer.frontend
        with error_context(trial.info):
            frontend.check_streams(trial.audio, trial.features)
            signal_format = InputFormat.of(trial, frontend.talkers_in(trial))
            engine = Engine(scorer, self.parts.tracker, signal_format, adaptation)
            yield engine, trial_chunks(trial, with_speech=bool(scorer.inputs.features))
        diagnostics.warn_of_electrodes(self.inputs, trial, engine.detector.interpolated_share)

    def _whole_signals(self, trial: Trial) -> Signals:
        _expect_trial(trial)
        signals = preprocess(self.parts.scorer.frontend, trial)
        diagnostics.warn_of_electrodes(self.inputs, trial, signals.interpolated)
        return signals

    def reconstruct(self, trial: Trial, feature: int = 0) -> pd.DataFrame:
        """Reconstruct the attended speech from a trial's EEG, with a linear model or a regressor.

        Parameters
        ----------
        trial
            The trial.
        feature
            The index of the speech feature, from 0. The first feature of sound is its envelope.

        Returns
        -------
        pandas.DataFrame
            By ``time`` in seconds, the column ``reconstructed``, in a scale of its own, and
            ``talker_1`` and so on as the front end gives them.
        """
        return weights.reconstruction(self.parts.scorer, self._whole_signals(trial), feature)

    def trained_on(self, trial: Trial) -> bool | None:
        """Tell whether it, or its prior, was trained on any of this trial's EEG.

        A score on such a trial would say nothing. The answer is None if an older model file leaves
        it unchecked.
        """
        _expect_trial(trial)
        provenance = self.parts.provenance
        return provenance.includes(fingerprint_eeg(trial)) or (
            False if provenance.complete else None
        )

    def delay(self, trials: Iterable[Trial]) -> Delay:
        """Measure the ``seconds`` by which one listener's EEG is later than in training.

        The result also has their ``error``. This takes no labels, and reads the first five minutes.
        """
        if not self.parts.scorer.model.reads_speech:
            raise InputError("This model reads no speech, so it cannot measure a delay.")
        return diagnostics.measure_delay(
            self.parts.scorer, map(self._with_rivals, Study.of(trials))
        )

    def stream(
        self,
        *,
        eeg_rate: float | None = None,
        stream_rate: float | None = None,
        channels: Sequence[str] | None = None,
        bads: Sequence[str] = (),
        talkers: int | None = None,
        steer: bool = False,
        microphones: int | None = None,
        separator: Any = None,
        places: Sequence[float] = (),
        boost: float = 9.0,
        ramp: float = 1.0,
        gain_rule: Any = None,
        constant_loudness: bool = True,
    ) -> Stream:
        """Begin a trial whose samples arrive in chunks. It decides exactly as ``decode`` does.

        Parameters
        ----------
        eeg_rate, stream_rate, channels, talkers
            The rates in Hz, the names of the EEG's columns, and the number of talkers. By default
            they are those of the training recordings.
        bads
            The names of channels to ignore.
        steer
            Whether the stream also has the ``gains`` and the steered ``sound``. It has them with
            ``microphones`` or ``places`` too.
        microphones, separator
            The number of microphones, whose (time, microphone) chunks it takes in place of the
            talkers', and the separator for them.
        places
            The azimuths of clean talkers in degrees, negative to the left.
        boost, ramp
            The largest gain in dB, and the seconds that it takes to reach.
        gain_rule
            A name such as ``"hold"``, or a ``GainRule``.
        constant_loudness
            Whether the ``sound`` is kept as loud as it was. The ``gains`` are the same either way.
        """
        signal_format = input_format(self.inputs, channels, bads, eeg_rate, stream_rate, talkers)
        if warning := match_channels(
            self.inputs, signal_format.channels, signal_format.bads
        ).warning:
            log.warning("%s", warning)
        parts = self.parts.scorer, self.parts.tracker, signal_format, self._adaptation
        places = as_list("places", places, "a list with each talker's azimuth")
        if not (steer or microphones is not None or places):
            return Stream(*parts)
        settings = GainSettings.of(boost, ramp, gain_rule, constant_loudness)
        return SteeredStream(
            *parts, settings=settings, microphones=microphones, separator=separator, places=places
        )

    def adapting(self) -> Self:
        """Return a copy that keeps learning, without labels, from all that it decodes.

        It learns the listener's response and the delay, from streams too. Use one copy for each
        listener. ``save`` stores what it has learned so far.
        """
        scorer = self.parts.scorer
        if (
            not scorer.model.adapts
            or self.lookahead
            or reasons_not_streamable(scorer, self.parts.tracker)
        ):
            raise InputError(
                "Only the default model, with a front end and a tracker that stream and are "
                "causal, adapts without labels. Fit one with `aadkit fit DATA --out FILE`."
            )
        twin = copy.copy(self)
        adapter = scorer.model.adapter(scorer.settings.frontend.rate)
        twin._adaptation = Adaptation(adapter, self.parts.tracker)
        return twin

    def with_tracker(self, tracker: Tracker) -> Self:
        """Return a copy that follows the same scores with another tracker, used as it is."""
        expect("tracker", tracker, Tracker, "a Tracker, such as one of parts.tracker.sweep()")
        twin = copy.copy(self)
        twin._parts, twin._adaptation = (
            FittedParts(self.parts.scorer, tracker, self.parts.provenance),
            None,
        )
        twin._unfitted = replace(self._unfitted, tracker=tracker)
        return twin

    def with_verdict(self, verdict: Verdict) -> Self:
        """Return a copy with another verdict, from a caller who has judged it on more."""
        twin = copy.copy(self)
        twin._parts, twin._adaptation = replace(self.parts, verdict=verdict), None
        return twin

    @property
    def parts(self) -> FittedParts:
        """The fitted ``scorer`` and ``tracker`` as they stand, which nothing later changes."""
        if self._parts is None:
            raise InputError("This decoder is not fitted. Call fit, or use Decoder.load.")
        if self._adaptation is None:
            return self._parts
        scorer = replace(self._parts.scorer, model=self._adaptation.adapter.model)
        return replace(self._parts, scorer=scorer, tracker=self._adaptation.tracker)

    @property
    def verdict(self) -> Verdict | None:
        """How it did on held-out training trials; None without any, or from an older file.

        It has the ``accuracy``, the ``chance``, and a ``grade`` of "usable", "weak" or "at chance".
        """
        return self.parts.verdict

    @property
    def inputs(self) -> Inputs:
        """The kind of recording that it was fitted on.

        That has ``channels``, ``eeg_rate``, ``stream_rate``, ``audio``, ``features`` and
        ``talkers``.
        """
        return self.parts.scorer.inputs

    @property
    def channels(self) -> tuple[str, ...]:
        """The EEG channels that it reads, by name. Chosen ones come in the order of choice."""
        return self.inputs.channels

    @property
    def filters(self) -> pd.DataFrame:
        """A linear model's backward filters, by ``component`` and ``lag`` in seconds.

        There is a column for each channel. Filters also cancel noise, so read ``patterns`` for
        where a response lies.
        """
        return weights.filters(self.parts.scorer)

    @property
    def speech_filters(self) -> pd.DataFrame:
        """The filters on the speech, with a column for each feature. Lags reach back."""
        return weights.speech_filters(self.parts.scorer)

    @property
    def patterns(self) -> pd.DataFrame:
        """A linear model's activation patterns: how its EEG covaried with the attended envelope.

        The rows are by ``lag`` in seconds after the sound, and there is a column for each channel.
        """
        return weights.patterns(self.parts.scorer)

    def plot(self, name: str = "patterns", ax: "Axes | None" = None) -> "Figure":
        """Draw the ``patterns``, or the first component of the ``filters``."""
        from aadkit.plots.decoder import lags
        from aadkit.plots.drawing import in_style

        tables = {"patterns": lambda: self.patterns, "filters": lambda: self.filters.loc[0]}
        table, cap = choose("figure", name, tables)(), self.inputs.recorded or self.channels
        return in_style(lags, table, f"{name.capitalize()[:-1]} (a.u.)", cap, ax)

    @property
    def hop(self) -> float:
        """The seconds from one decision to the next."""
        return self._current()[0].settings.hop

    @property
    def lookahead(self) -> float:
        """The seconds after its time that a decision depends on; 0 for a causal decoder."""
        learner, tracker = self._current()
        return learner.lookahead + tracker.lookahead

    def _current(self) -> tuple[Learner, Tracker]:
        if self._parts:
            return self._parts.scorer.learner, self._parts.tracker
        return self._unfitted.learner, self._unfitted.tracker

    def latency(self) -> dict[str, float]:
        """Return the latency budget in seconds, part by part.

        The parts are ``resampling``, ``filters``, ``lags``, ``window``, the tracker's
        ``lookahead``, and one hop's ``computation`` as measured on this machine. The time that a
        tracker takes to believe a switch comes on top; ``evaluate`` measures it.
        """
        return latency.budget(self.parts.scorer, self.parts.tracker)

    def describe(self) -> str:
        """Say in a few sentences what it is and what it was fitted on."""
        scorer, inputs = self.parts.scorer, self.inputs
        settings = scorer.settings
        traits: list[str] = [settings.objective]
        traits += [settings.training.scheme] if scorer.learner.model.family.takes_objective else []
        traits += [] if scorer.model.reads_speech else ["EEG alone"]
        heard = (
            f", and {describe_streams(inputs.audio, inputs.features)} at {inputs.stream_rate:g} Hz"
        )
        chosen = f" Chosen among {len(inputs.candidates)}: {', '.join(inputs.channels)}."
        return (
            f"Model {settings.options.get('estimator', settings.model)} ({', '.join(traits)}) with "
            "tracker "
            f"{tracker_name(self.parts.tracker)}; a window of {settings.window:g} s every "
            f"{settings.hop:g} s. Fitted on {len(inputs.channels)} EEG channels at "
            f"{inputs.eeg_rate:g} Hz{heard if inputs.features else ''}."
            f"{chosen if inputs.candidates else ''}"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file that holds all that decoding needs, and no code."""
        write_model(as_path("path", path), self.parts, self._unfitted.tracker)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        device: str = "cpu",
        model: Any = None,
        tracker: type[Tracker] | str | None = None,
        speech: Any = None,
    ) -> Self:
        """Read a model file.

        Parameters
        ----------
        path
            A file that ``save`` or ``aadkit fit`` wrote.
        device
            The torch device on which a network is to run.
        model, tracker, speech
            Any part of your own that it was fitted with, since the file holds no code.
        """
        file = ModelFile.read(as_path("path", path))
        if typed := [s for s in (model, tracker) if isinstance(s, str) and "=" in s]:
            log.warning("%s has its own settings, which stand over those in %s.", path, typed[0])
        scorer = file.scorer(device, None if model is None else choose_model(model), speech)
        fitted, unfitted = file.trackers(tracker)
        decoder, learner = cls.__new__(cls), scorer.learner
        decoder._unfitted = UnfittedParts(Config.of(learner), learner.model, learner, unfitted)
        decoder._parts = FittedParts(scorer, fitted, file.provenance, file.header.verdict)
        decoder._adaptation = None
        return decoder

    def __repr__(self) -> str:
        (learner, tracker), state = self._current(), "fitted" if self._parts else "not fitted"
        return f"<Decoder {learner.model.label} + {tracker_name(tracker)}, {state}>"

    def _repr_html_(self) -> str:
        facts = {"About": self.describe(), "Held out": self.verdict} if self._parts else {}
        return html_card(repr(self)[1:-1], {name: fact for name, fact in facts.items() if fact})


def _expect_trial(trial: Trial) -> None:
    expect("trial", trial, Trial, "one Trial, such as aadkit.load(path)[0]")
