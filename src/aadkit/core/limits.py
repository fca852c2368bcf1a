"""Sizes past which input is refused. Each is far above real use; docs/data.md lists them."""

from aadkit.core.errors import InputError

CHANNELS = 512
TALKERS = 16
MICROPHONES = 8
FEATURES = 4096
TRIAL_SECONDS = 12 * 3600
TRIALS = 100_000
REPEATS = 100
CANDIDATES = 256  # combinations of options in one search
FILES = 100_000
LINEAR_WEIGHTS = 16_384  # a covariance matrix of 2 GiB
TRAINING_VALUES = 2**30  # that a user's own model gets in one array: 4 GiB
HANDED_BYTES = 2**30  # of a file that the page of `aadkit listen` sends
FIRMWARE_VALUES = 2**21  # in a second of the signals that a decoder in C is fed
FIRMWARE_BYTES = 2**28  # of its state
TABLE_BYTES = 256 * 2**20
COMPRESSION = 200  # times its size to which a recording unpacks, if that is over TABLE_BYTES


def check(what: str, count: float, limit: int, remedy: str) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is over the limit of {limit:,}. {remedy}")
