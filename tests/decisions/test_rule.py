import jax
import jax.numpy as jnp
import numpy as np
import pytest

from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Doubts, cells, decide
from attnjax.model import video

LABELS = Labels(("benign", "cancer", "normal"), ("normal",), ("cancer",))
CUTS = Policy(rule_out=0.1).cuts


def one(probabilities, labels=LABELS, other_site=False):
    made = decide(
        labels, CUTS, np.array([probabilities]), Doubts(other_site=np.array([other_site]))
    )
    return jax.tree.map(lambda column: column[0], made)


@pytest.mark.parametrize(
    ("probabilities", "other_site", "decision", "reason"),
    [
        ((0.9, 0.09, 0.01), False, "benign", ""),
        ((0.9, 0.09, 0.01), True, "review", "cancer is not ruled out"),
        ((0.1, 0.1, 0.8), False, "review", "cancer is not ruled out"),
        ((0.3, 0.4, 0.3), False, "cancer", ""),
        ((0.1, 0.05, 0.85), True, "normal", ""),
        ((0.5, 0.5, 0.0), False, "review", "cancer is not ruled out"),
    ],
)
def test_a_milder_class_needs_the_severe_one_ruled_out(probabilities, other_site, decision, reason):
    row = cells(LABELS, one(probabilities, other_site=other_site))
    assert (row["decision"], row["reason"]) == (decision, reason)
    doubts = Doubts(other_site=jnp.array([other_site]))
    (index,) = decide(LABELS, CUTS, jnp.array([probabilities]), doubts).decision
    assert (*LABELS.classes, "review")[index] == decision


def test_a_patients_truth_is_the_most_severe_label():
    assert LABELS.worst(np.array([2, 2, 0, 0, 1])) == 1
    assert LABELS.worst(np.array([2, 2, 0])) == 0


def stretches(labels, frames):
    review = video.Review("exam", labels)
    for time, probabilities in enumerate(frames):
        review.add(time, one(probabilities, labels), lambda: None)
    return [(each.decision, each.frame) for each in review.stretches]


def test_a_videos_frames_are_ranked_by_severity_and_those_not_ruled_out_are_listed():
    pause = [(0, 0, 1)] * 6
    benign, faint, doubtful, cancer = (1, 0, 0), (0, 0.2, 0.8), (0.7, 0.3, 0), (0.1, 0.5, 0.4)
    frames = [benign, *pause, faint, *pause, benign, doubtful, benign, *pause, benign, cancer]
    expected = [("cancer", 24), ("review", 15), ("review", 7), ("benign", 0)]
    assert stretches(LABELS, frames) == expected


def test_with_no_negative_class_the_frames_that_are_not_cleared_are_listed():
    labels = Labels(("benign", "cancer"), severe_classes=("cancer",))
    assert stretches(labels, [(1, 0), (0.8, 0.2), (1, 0)]) == [("review", 1)]
