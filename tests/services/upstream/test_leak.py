"""What a site's records upstream reveal of the use of a few seeded rooms."""

import numpy as np
import pytest

from testbed.privacy.attack import SPANS, attack
from testbed.privacy.recording import MODES, record, simulated
from testbed.privacy.trees import area_under_curve, predict


def test_the_area_counts_the_pairs_that_are_in_order_and_ties_half():
    assert area_under_curve(np.array([1, 2, 2, 3]), np.array([False, False, True, True])) == 3.5 / 4


def test_the_classifier_learns_a_rule_of_two_clues_among_noise():
    clues = np.random.default_rng(0).random((800, 10))
    truth = (clues[:, 2] > 0.5) & (clues[:, 7] < 0.6)
    assert area_under_curve(predict(clues[:400], truth[:400], clues[400:]), truth[400:]) > 0.98


@pytest.mark.slow
def test_the_records_tell_when_rooms_were_in_use_only_with_the_weights():
    recordings = record([simulated(8, seed) for seed in range(6)])
    for span in SPANS.values():
        by_default, with_weights = (attack(recordings, mode, span) for mode in MODES)
        assert with_weights.gain > span.most_gain
        clock_alone, with_records = by_default.within_rooms
        assert with_records - clock_alone <= span.most_gain
        # The lesson of a site of one room shows how much that room is used, which counts across rooms' days.
        assert by_default.gain <= span.most_gain or span is SPANS["days"]
