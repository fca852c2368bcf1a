"""Names in words for methods and fits, such as "ESCNet with CRF training, then HMM".

The CSV files keep the short names, which are made of what was typed. Both come from a fit's
factors.
"""

from typing import Any

import pandas as pd

from aadkit.evaluation.design import Design, FitEntry

_MODELS = {
    "default": "Default model",
    "ridge": "Ridge regression",
    "cca": "CCA",
    "csp": "CSP",
    "escnet": "ESCNet",
    "aadnet": "AADNet",
    "lstm": "LSTM",
    "attn-gru": "Attn-GRU",
    "cnnt": "CNNT",
    "multiband": "Multiband network",
}
_OBJECTIVES = {"ce": "with cross-entropy training", "crf": "with CRF training"}
_TRACKERS = {
    "default": "default tracker",
    "window": "no tracker",
    "persistence": "persistence rule",
    "ema": "EMA",
    "hmm": "HMM",
    "hmm-lag": "HMM with a lag",
    "hmm-offline": "offline HMM",
    "viterbi": "Viterbi decoding",
    "sgad": "SGAD",
}
_FACTORS = {
    "borrowed": "started from other listeners",
    "protocol": "protocol {}",
    "window": "{} windows",
    "electrodes": "{}",
    "minutes": "{} of training",
}
_CURVES = ("window", "electrodes", "minutes")  # the factors along which fits are joined


def tracker_words(spec: str) -> str:
    """Return a tracker, as it was asked for, in words."""
    return _part_words(spec, _TRACKERS)


def model_words(spec: str) -> str:
    """Return a model, as it was asked for, in words."""
    return _part_words(spec, _MODELS)


def _part_words(spec: str, known: dict[str, str]) -> str:
    name, _, options = spec.partition(":")
    if name not in known:  # a user's own part has the name that they gave it
        return spec
    return known[name] + (f" ({options.replace(',', ', ')})" if options else "")


def fit_words(fit: FitEntry, *without: str) -> str:
    """Return a fit in words, leaving out the named factors."""
    parts = {factor: word for factor, word in fit.parts.items() if factor not in without}
    model = f"Saved decoder ({model_words(fit.model)})" if fit.saved else model_words(fit.model)
    if fit.minutes and "minutes" not in without:  # also where all fits of its run have the same
        parts["minutes"] = f"{fit.minutes:g} min"
    head = [parts.get("run", ""), "" if "model" in without else model]
    if "objective" not in without:
        head.append(_OBJECTIVES.get(fit.settings.objective, ""))
    rest = [words.format(parts[factor]) for factor, words in _FACTORS.items() if factor in parts]
    tag = parts.get("tag", fit.settings.objective)
    words = ", ".join(filter(None, [" ".join(filter(None, head)), *rest]))
    return words + ("" if tag == fit.settings.objective else f" ({tag})")


class Names:
    """Gives the words for any method or fit of a study.

    Parameters
    ----------
    design
        The study's fits.
    methods
        A table with the columns of ``MethodRow``, such as the summary.
    """

    def __init__(self, design: Design, methods: pd.DataFrame) -> None:
        self._fits = {fit.name: fit for fit in design.fits}
        self._methods: dict[str, Any] = {row.method: row for row in methods.itertuples()}
        self._words = {
            fit.name_without(factor): fit_words(fit, factor)
            for fit in design.fits
            for factor in _CURVES
        }
        self._words |= {name: fit_words(fit) for name, fit in self._fits.items()}
        self._words |= {name: self.method(name) for name in self._methods}

    def __call__(self, name: str) -> str:
        """Return the words for a method, a fit, or fits that are joined in a curve.

        Any other name is returned as it is.
        """
        return self._words.get(name, name)

    def method(self, name: str, *without: str) -> str:
        """Return a method in words, leaving out the named factors of its fit."""
        stem, row = self._stem(name, *without), self._methods[name]
        joint = ": " if self._is_labelled(name) else ", " if row.tracker == "window" else ", then "
        return joint.join(filter(None, [stem, self.tracker(name)]))

    def tracker(self, name: str) -> str:
        """Return the words that tell a method from the others on its fit."""
        row = self._methods[name]
        return str(row.label) if self._is_labelled(name) else tracker_words(row.tracker)

    def difference(self, method: str, baseline: str) -> str:
        """Return the words "method − baseline", with a beginning that both share given once."""
        if (stem := self._stem(method)) == self._stem(baseline):
            return f"{stem}: {self.tracker(method)} − {self.tracker(baseline)}"
        return f"{self(method)} − {self(baseline)}"

    def _is_labelled(self, name: str) -> bool:
        """Tell whether a recipe gave the method a label, which says how it was trained too."""
        row = self._methods[name]
        return "tag" in self._fits[row.fit].parts and bool(row.label != row.tracker)

    def _stem(self, name: str, *without: str) -> str:
        said = ("objective", "tag") if self._is_labelled(name) else ()
        return fit_words(self._fits[self._methods[name].fit], *without, *said)
