import numpy as np
import pytest
from scipy.stats import vonmises

from wildfo.survey.activity import CURVE_HOURS, activity


def hours(peak, kappa, events):
    """Evenly spread quantiles of a von Mises distribution: a sample without sampling noise."""
    angles = np.linspace(-np.pi, np.pi, 2001)
    return (np.interp((np.arange(events) + 0.5) / events, vonmises.cdf(angles, kappa), angles) * 12 / np.pi + peak) % 24


@pytest.mark.parametrize("first_peak", [10, 22, 23.99])
@pytest.mark.parametrize(("events", "estimator", "tolerance"), [(60, "Dhat1", 0.06), (1000, "Dhat4", 0.025)])
def test_overlap_matches_the_known_answer_across_midnight_too(first_peak, events, estimator, tolerance):
    # Two equal curves four hours apart cross midway, and again half a day later.
    apart = 4 * np.pi / 12
    exact = 2 * (vonmises(3).cdf(apart / 2 + np.pi) - vonmises(3).cdf(apart / 2))
    _, (found,) = activity({"a": hours(first_peak, 3, events), "b": hours(first_peak + 4, 3, events)})
    assert found.estimator == estimator
    assert found.overlap == pytest.approx(exact, abs=tolerance)


def test_equal_and_opposite_habits():
    night, noon = hours(0, 30, 40), hours(12, 30, 40)
    _, overlaps = activity({"a": night, "b": night, "c": noon})
    assert [each.overlap for each in overlaps] == pytest.approx([1, 0, 0], abs=1e-3)


@pytest.mark.parametrize("times", [hours(0, 4, 50), np.array([23.9, 0, 0.1] * 7), np.arange(24.0)])
def test_a_curve_holds_one_day_of_activity_and_joins_at_midnight(times):
    (curve,), _ = activity({"a": times, "too rare": np.arange(9.0)})
    assert np.trapezoid(curve.density, CURVE_HOURS) == pytest.approx(1, abs=0.05)
    assert curve.density[0] == curve.density[-1] == max(curve.density)
    assert curve.density[1] == pytest.approx(curve.density[-2], abs=1e-4)
