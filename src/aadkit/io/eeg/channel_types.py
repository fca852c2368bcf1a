"""The rule for which channels are EEG. Most formats store no types, so names count too."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from aadkit.core.columns import folded
from aadkit.core.errors import InputError

TRIGGER, SOUND, EYES, AUXILIARY = "trigger", "sound", "eyes", "auxiliary"
# For each kind: words that may stand anywhere in a name, and names that must be whole.
_NAMES = {
    EYES: (r"\w*eog\w*|[hv]eo.?|eyes?|gaze|pupil", r"(io|lo|so) ?\d?|[lr]oc( .+)?"),
    "heart": (r"\w*(ecg|ekg)\w*|ppg|pleth?|heart\w*", r"(pulse|s[ap]o2|hr|mcg)( .+)?"),
    "muscle": (r"\w*emg\w*", r"chin ?\d?( .+)?"),
    SOUND: (
        r"audio\w*|aud|sound|snd|mic|microphone|speech|voice|envelope|env|stim ?trac?k|talker"
        r"|speaker|spk|(head|ear)phones?|line ?in",
        r"wav ?\d?",
    ),
    TRIGGER: (
        r"d?trig\w*|trg|sti|stim|stimulus|status|markers?|events?|ttl|digital|dig|din",
        r"(ste ?)?sync ?\d?|elements",
    ),
    "counter": (
        r"counter|count|index|idx|timestamps?|time|elapsed|latency|packet|package|sequence",
        r"(samples?|frame|epoch)( ?(no|nr|num|number|id))?|t|cnt|sec|seconds",
    ),
    "label": (r"attended|labels?|condition", r"subject|trial|class|target"),
    "derived": (r"delta|theta|alpha|beta|gamma|pow", r"(pm|fe|mc) .+"),
    "device": (
        r"batt\w*|validation|interpolated?|impedance|quality|rssi|cq|eq|hsi|headbandon",
        r"bat|vbat",
    ),
    "motion": (
        r"acc|accel\w*|gyro\w*|gyr|mag|magnet\w*|quat\w*|imu|mot|motion",
        r"[xyz]( dir)?|q[0-3]|roll|pitch|yaw",
    ),
    AUXILIARY: (
        r"aux|analog|gsr|eda|resp|respiration|temp|temperature|photo\w*|diode|light|misc",
        r"(exg|ana|aib|bip|dc) ?\d*|(ex|erg) ?\d+|ergo ?(\d*|l|r|left|right)|(pol|bio) .+"
        r"|other( \d+)?|not used( \d+)?",
    ),
}
_PATTERNS = {
    kind: re.compile(rf"(?<![a-z])({part})([xyzlr]|left|right|in|out)?(?![a-z])|^({whole})$")
    for kind, (part, whole) in _NAMES.items()
}


def words(name: str) -> str:
    """Put a name in lower case with spaces between words, as ``lsl time ms`` for ``LSLTime_ms``."""
    apart = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return apart.casefold().strip()


def named_kind(name: str) -> str:
    """Return the kind of non-EEG channel that a name or a type suggests, or "" for none.

    EDF puts a channel's type before its name, as in ``SaO2 X9``. Some writers call all of them EEG,
    as in ``EEG EXG1``.
    """
    forms = [re.sub(r"[\W_]+", " ", name.casefold()).strip(), words(name)]
    forms += [forms[0].removeprefix("eeg ")] if len(forms[0]) > len("eeg x") else []
    return next(
        (kind for kind, pattern in _PATTERNS.items() if any(map(pattern.search, forms))), ""
    )


def not_eeg(names: Sequence[str], types: Sequence[str] = ()) -> dict[str, str]:
    """Map each channel that is not EEG to its kind, from its name and any type in the file."""
    # Where most names begin with the type EEG, one that begins with another word is not EEG.
    prefixes = {name: name.partition(" ")[0].casefold() for name in names if " " in name}
    typed = 2 * list(prefixes.values()).count("eeg") >= len(names)
    found = {}
    for name, given in zip(names, types or [""] * len(names), strict=True):
        stated = "" if given.casefold() in ("", "eeg") else named_kind(given) or given.casefold()
        other = AUXILIARY if typed and prefixes.get(name, "eeg") != "eeg" else ""
        if kind := (stated == TRIGGER and stated) or named_kind(name) or stated or other:
            found[name] = kind
    return found


def pick_channels(
    names: Sequence[str], others: Mapping[str, str], picks: Sequence[str] = ()
) -> list[str]:
    """Return the names of the channels to use.

    Parameters
    ----------
    names
        All the channels.
    others
        Those that are not EEG, as ``not_eeg`` gives them.
    picks
        The channels that were asked for, in any letter case. By default all EEG channels are used.
    """
    if picks:
        known = {folded(name): name for name in names}
        if absent := [name for name in picks if folded(name) not in known]:
            raise InputError(
                f"there is no channel {', '.join(absent)}. Choose among {' '.join(names)}."
            )
        return [known[folded(name)] for name in picks]
    if len(others) == len(names):
        raise InputError(
            "no channel is EEG. Name the ones to use in the manifest's column 'channels' "
            f"(in Python: picks), among {' '.join(names)}."
        )
    return [name for name in names if name not in others]


def listed(others: Mapping[str, str]) -> str:
    """List the channels from ``not_eeg`` with their kinds, for a message."""
    kinds = dict.fromkeys(others.values())
    groups = (f"{', '.join(n for n in others if others[n] == kind)} ({kind})" for kind in kinds)
    return "; ".join(groups) or "none"


def unique_names(labels: Sequence[str]) -> list[str]:
    """Give a number to each unnamed channel, and add -0, -1 to repeated names, as MNE does."""
    names = [label or str(n) for n, label in enumerate(labels, 1)]
    counts = Counter(names)
    return [
        f"{name}-{names[:n].count(name)}" if counts[name] > 1 else name
        for n, name in enumerate(names)
    ]
