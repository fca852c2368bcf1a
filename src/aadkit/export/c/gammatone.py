"""The tables of the runtime's gammatone bank, which is recursive. gammatone.c has the method."""

from typing import Any

import numpy as np

from aadkit.export.c.tables import Section

_ORDER = 4
_CURVE_DEGREE = 6  # which gives the power law to the precision of float32
_NEGLIGIBLE = 1e-5  # of a response's norm, below which its tail need not be cancelled


def add_gammatone(section: Section, bank: dict[str, Any], talkers: int) -> None:
    """Add the bank that the stage ``Gammatone`` describes."""
    # Bands are filtered in pairs, so an odd one gets a silent partner.
    odd = len(bank["centres"]) % 2
    poles = np.pad(np.exp((2j * np.pi * bank["centres"] - bank["decays"]) / bank["rate"]), (0, odd))
    gains, sums = np.pad(bank["gains"], (0, odd)), np.pad(bank["sums"].T, ((0, 0), (0, odd)))
    step, length, (width, bands) = bank["step"], len(bank["taps"]), sums.shape
    section.ints(pairs=bands // 2, width=width, step=step, length=length)
    weights = gains * poles ** np.arange(step)[::-1, None]
    section.floats(weights=weights.reshape(step, -1, 2).swapaxes(0, 1), poles=poles**step)

    # The tail (n + length)³ is a mix of the binomials C(n, k), by Newton's forward differences.
    ages, frames = np.arange(4.0 * length)[:, None], length // step
    energies = np.square(ages**3 * np.abs(poles) ** ages)
    ringing = int((energies[length:].sum(axis=0) > _NEGLIGIBLE**2 * energies.sum(axis=0)).sum())
    ringing += ringing % 2
    mix = [np.diff((length + np.arange(k + 1.0)) ** 3, k).item() for k in range(_ORDER)]
    section.ints(cut_pairs=ringing // 2)
    section.floats(cut_mix=mix, cut_gain=poles[:ringing] ** (frames * step))

    # A float is a mantissa from 1 to 2 times a power of 2, whose lowest stands for 0.
    exponent = bank["exponent"] / 2  # since it is applied to squared magnitudes
    octaves = np.r_[0, 2 ** (exponent * np.arange(-126.0, 129))]
    fitted = np.polynomial.Chebyshev.interpolate(
        lambda x: (x + 1.5) ** exponent, _CURVE_DEGREE, [-0.5, 0.5]
    )
    curve = fitted.convert(kind=np.polynomial.Polynomial).coef
    section.floats(octaves=octaves, curve=curve, sums=sums)

    section.state_words += talkers * (step + 2 * _ORDER * bands + 2 * frames * ringing + 2 + width)
    section.state_words += bands
    per_frame = bands * (10 * step + 49 + 2 * width) + 22 * ringing
    section.operations += talkers * per_frame * bank["rate"] / step
