"""The tables of the runtime's gammatone bank, which is recursive. gammatone.c has the method."""

from typing import Any

import numpy as np

from aadkit.export.c.tables import Section

_ORDER = 4
_CURVE_DEGREE = 6  # which gives the power law to the precision of float32
_NEGLIGIBLE = 1e-5  # of a response's norm, below which its tail need not be cancelled


def add_gammatone(section: Section, bank: dict[str, Any], talkers: int) -> None:
    """Add the bank that the stage ``Gammatone`` describes."""
    step, length, (bands, width) = bank["step"], len(bank["taps"]), bank["sums"].shape
    poles = np.exp((2j * np.pi * bank["centres"] - bank["decays"]) / bank["rate"])
    section.ints(bands=bands, width=width, step=step, length=length)
    weights = bank["gains"][:, None] * poles[:, None] ** np.arange(step)[::-1]
    section.floats(weights=weights, poles=poles**step)

    # The tail (n + length)³ is a mix of the binomials C(n, k), by Newton's forward differences.
    ages, frames = np.arange(4.0 * length)[:, None], length // step
    energies = np.square(ages**3 * np.abs(poles) ** ages)
    ringing = int((energies[length:].sum(axis=0) > _NEGLIGIBLE**2 * energies.sum(axis=0)).sum())
    mix = [np.diff((length + np.arange(k + 1.0)) ** 3, k).item() for k in range(_ORDER)]
    section.ints(cut_bands=ringing)
    section.floats(cut_mix=mix, cut_gain=poles[:ringing] ** (frames * step))

    # A float is a mantissa from 1 to 2 times a power of 2, whose lowest stands for 0.
    exponent = bank["exponent"] / 2  # since it is applied to squared magnitudes
    octaves = np.r_[0, 2 ** (exponent * np.arange(-126.0, 129))]
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda x: (x + 1.5) ** exponent, _CURVE_DEGREE, [-0.5, 0.5]
    )
    curve = fitted.convert(kind=np.polynomial.Polynomial).coef
    section.floats(octaves=octaves, curve=curve, sums=bank["sums"])

    section.state_words += talkers * (step + 2 * _ORDER * bands + 2 * frames * ringing + 2 + width)
    per_frame = bands * (10 * step + 47 + 2 * width) + 24 * ringing
    section.operations += talkers * per_frame * bank["rate"] / step
