"""Periods that the data show, and a season's term in a kernel."""

from collections.abc import Sequence

import numpy as np
from scipy.fft import next_fast_len, rfft

from howsure.gp.calendar import Axis
from howsure.gp.kernels.series import Season

_LEAST_CYCLES, _PADDING, _MOST_STEPS = 3, 8, 200_000
_STANDS_OUT = 4.0  # beyond the log of the number of frequencies, in means of the spectrum around a peak


def season(axis: Axis, period: float, harmonics: int, name: str) -> str:
    """With no harmonic that is too quick for the steps to show."""
    most = max(1, int(period / axis.step / 2 + 0.05))
    return repr(Season(axis.item.name, period=period, harmonics=min(harmonics, most), name=name))


def shown_period(axis: Axis, times: np.ndarray, y: np.ndarray, known: Sequence[float]) -> float | None:
    """That of the periodogram's highest peak that stands out from its surroundings, and is no known one's harmonic."""
    places = np.round((times - times.max()) / axis.step).astype(int)
    places, y = places[places > -_MOST_STEPS], y[places > -_MOST_STEPS]
    places -= places.min()
    if (length := places.max() + 1) < 20 or len(np.unique(places)) < 20:
        return None
    wiggles = (y - np.polynomial.Polynomial.fit(places, y, 2)(places)) * np.sin(np.pi * (places + 0.5) / length) ** 0.5
    size = next_fast_len(_PADDING * length)
    power, cycles = np.abs(rfft(np.bincount(places, wiggles), size)) ** 2, np.arange(size // 2 + 1) * length / size
    centres = np.geomspace(_LEAST_CYCLES, length / 2, 30)
    around = [np.median(power[np.abs(cycles - centre) < max(centre / 2, 6)]) / np.log(2) for centre in centres]
    is_peak = (power > np.roll(power, 1)) & (power >= np.r_[power[1:], 0]) & (cycles >= _LEAST_CYCLES)
    is_peak &= power > np.interp(cycles, centres, around) * (np.log(length / 2) + _STANDS_OUT)
    for count in (length * axis.step / period for period in known):
        is_peak &= np.abs(cycles - count * np.maximum(np.round(cycles / count), 1)) > max(2.5, 0.02 * count)
    if not is_peak.any():
        return None
    peak = int(np.argmax(power * is_peak))
    left, top, right = np.log(power[[peak - 1, peak, peak + 1 if peak + 1 < len(power) else peak - 1]])
    count = cycles[peak] + (right - left) / (4 * top - 2 * left - 2 * right) * length / size
    whole = round(length / count)  # a whole number of steps, if the series is too short to tell the difference
    return float(f"{axis.step * (whole if abs(length / whole - count) < 0.15 else length / count):.8g}")
