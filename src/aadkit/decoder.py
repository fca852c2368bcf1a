"""A front end, a model and a tracker as one thing: fit, decode, save and load."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from aadkit.config import Config, ConfigSource
from aadkit.datasets.study import Study
from aadkit.errors import InputError, about, reading
from aadkit.fitting import Scorer, check_trainable, fit_model, make_task, prepare, survey
from aadkit.frontend.settings import TrialFacts, fold_case, resolve_inputs
from aadkit.frontend.signals import as_signals, run_frontend
from aadkit.progress import log
from aadkit.storage import Cache, nest, read_stamped, stamp, unnest, write_arrays
from aadkit.trackers import TRACKERS, Tracker, fit_tracker, make_tracker, tracker_name
from aadkit.trial import Decisions, Evidence, Trial

MODEL_VERSION = 1


class Decoder:
    """Tells whom a listener attends to.

    Args:
        model: a name such as ``"ridge"`` or ``"escnet:eeg_kernel=33"``, or your own network.
        objective: ``"ce"`` or ``"crf"``, for networks.
        tracker: a name such as ``"hmm"`` or ``"ema:alpha=0.9"``, or a ``Tracker``.
        window, hop: the length of a window and the step between two, in seconds.
        epochs, seed, device, precision: for training networks.
        config: further settings, as a TOML file or a mapping; see docs/settings.md.

    An argument that is left out comes from ``config``, or has its default.
    """

    def __init__(
        self,
        model: Any = None,
        objective: str | None = None,
        tracker: str | Tracker | None = None,
        *,
        window: float | None = None,
        hop: float | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        device: str | None = None,
        precision: str | None = None,
        config: ConfigSource = None,
    ) -> None:
        chosen = Config.read(
            config,
            objective=objective,
            window=window,
            hop=hop,
            epochs=epochs,
            seed=seed,
            device=device,
            precision=precision,
        )
        model = chosen.one("model") if model is None else model
        self._network = None if isinstance(model, str) else model
        self._settings = chosen.settings(model, chosen.one("objective"), chosen.one("window"))
        self._unfitted = make_tracker(tracker or chosen.one("tracker"), chosen.trackers)
        self._tracker = self._unfitted
        self._scorer: Scorer | None = None

    def fit(self, trials: Iterable[Trial], *, cache: str | PathLike[str] | None = None) -> Self:
        """Learn one model from all the trials, and then the tracker from held-out evidence.

        With a ``cache`` folder, features wait on disk and an interrupted fit resumes.
        """
        study, settings = Study.of(trials), self._settings
        if settings.holdout == "none":
            fit_tracker(self._unfitted, [])  # refuses now what it would refuse after training
        facts = survey(study)
        check_trainable(study.source, facts, settings.window)
        if len(study.subjects) > 1:
            log.warning("Pooling %d listeners into one decoder.", len(study.subjects))
        inputs = resolve_inputs(facts, settings.frontend)
        store = Cache(None if cache is None else Path(cache))
        signals = prepare(study.entries, facts, settings.frontend, inputs, store)
        task = make_task(settings, inputs, facts, signals, "loto", store, self._network)
        scorer, record = fit_model(task, facts)
        self._tracker = fit_tracker(self._unfitted, record.held_out, settings.seed)
        self._scorer = scorer
        return self

    def _fitted(self) -> Scorer:
        if self._scorer is None:
            raise InputError("This decoder is not fitted. Call fit, or use Decoder.load.")
        return self._scorer

    @property
    def channels(self) -> tuple[str, ...]:
        """The EEG channels that it reads, by name."""
        return self._fitted().inputs.channels

    @property
    def lookahead(self) -> float:
        """Seconds after its time that a decision depends on; 0 for a causal decoder."""
        return self._settings.frontend.lookahead + self._tracker.lookahead

    def evidence(self, trial: Trial) -> Evidence:
        """The model's score for each talker in each window, before tracking."""
        scorer, frontend = self._fitted(), self._settings.frontend
        if not isinstance(trial, Trial):
            raise InputError("Give one Trial, such as aadkit.load(path)[0].")
        facts = TrialFacts.of(trial)
        arrays = run_frontend(trial, facts, frontend, scorer.inputs, Cache())
        if bad := fold_case(trial.unusable) & fold_case(self.channels):
            log.warning("%s: replacing bad channels %s.", trial.info, ", ".join(sorted(bad)))
        with about(trial.info):
            return scorer.evidence(as_signals(arrays, facts, frontend))

    def decode(self, trial: Trial) -> Decisions:
        """The probability of each talker in each window. Labels in the trial are not used."""
        evidence = self.evidence(trial)
        if not len(evidence):
            log.warning("%s is shorter than one window, and gets no decision.", trial.info)
        return replace(self._tracker.track(evidence), lookahead=self.lookahead)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one safetensors file that holds all that decoding needs."""
        arrays, header = self._fitted().pack()
        header["tracker"] = {
            "name": tracker_name(self._tracker),
            "fitted": self._tracker.model_dump(mode="json"),
            "unfitted": self._unfitted.model_dump(mode="json"),
        }
        arrays |= nest("tracker", self._tracker.arrays())
        write_arrays(Path(path), arrays, {**stamp("model", MODEL_VERSION), **header})

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        device: str = "cpu",
        model: Any = None,
        tracker: type[Tracker] | None = None,
    ) -> Self:
        """Read a model file. It holds no code, so a network or a tracker class of your own must
        be given again as ``model`` or ``tracker``."""
        arrays, header = read_stamped(Path(path), "model", MODEL_VERSION)
        decoder = cls.__new__(cls)
        with reading(path, "an aadkit model", "Fit it again."), about(path):
            stored = header["tracker"]
            kind = tracker or TRACKERS.get(stored["name"])
            if kind is None:
                raise InputError(
                    f"its tracker, {stored['name']}, is not one of aadkit's. "
                    "Pass the class: Decoder.load(path, tracker=...)."
                )
            decoder._scorer = Scorer.unpack(arrays, header, model, device)
            decoder._tracker = kind.parse(stored["fitted"]).with_arrays(unnest("tracker", arrays))
            decoder._unfitted = kind.parse(stored["unfitted"])
        decoder._settings, decoder._network = decoder._scorer.settings, model
        return decoder

    def __repr__(self) -> str:
        state = "fitted" if self._scorer else "not fitted"
        return f"<Decoder {self._settings.model} + {tracker_name(self._tracker)}, {state}>"
