import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from attnjax.decisions import patients
from attnjax.decisions.rule import cells, decide
from attnjax.decisions.rule_out import fit_rule_out
from attnjax.metrics.classification import Task
from attnjax.model import video

TASK = Task(("benign", "cancer", "normal"), ("normal",), severe_classes=("cancer",), rule_out=0.1)


def with_score(scores):
    return np.c_[1 - scores, scores, 0 * scores]


@pytest.mark.parametrize(
    ("probabilities", "other_site", "decision", "reason"),
    [
        ((0.9, 0.09, 0.01), False, "benign", ""),
        ((0.9, 0.09, 0.01), True, "review", "cancer is not ruled out"),
        ((0.1, 0.1, 0.8), False, "review", "cancer is not ruled out"),
        ((0.3, 0.4, 0.3), False, "cancer", ""),
        ((0.1, 0.05, 0.85), True, "normal", ""),
    ],
)
def test_a_milder_class_needs_the_severe_one_ruled_out(probabilities, other_site, decision, reason):
    row = cells(TASK, np.array(probabilities), False, other_site)
    assert (row["decision"], row["reason"]) == (decision, reason)
    (index,) = decide(TASK, jnp.array([probabilities]), False, jnp.array([other_site])).decision
    assert (*TASK.classes, "review")[index] == decision


@pytest.mark.parametrize("cases", [5, 20, 59, 150, 1000])
def test_the_true_share_of_misses_seldom_exceeds_the_tolerated_one(cases):
    """The scores are uniform, so a threshold is its own true share of misses."""
    random, labels = np.random.default_rng(cases), np.ones(cases, int)
    samples = (with_score(random.random(cases)) for _ in range(400))
    fits = [fit_rule_out(labels, each, np.arange(cases), TASK, 0.05) for each in samples]
    misses = np.array([fit.value for fit in fits])
    assert all(bool(fit.reason) == (cases < 59) for fit in fits)
    assert np.mean(misses > 0.05) < 0.07 if cases >= 59 else np.mean(misses) < 0.055


def test_the_threshold_is_the_binomial_order_statistic_and_copies_count_once():
    scores = np.linspace(0.1, 0.9, 200)
    allowed = max(k for k in range(200) if stats.binom.cdf(k, 200, 0.05) <= 0.05)
    for copies in (1, 3):
        held_out = np.ones(200 * copies, int), with_score(scores.repeat(copies))
        found = fit_rule_out(*held_out, np.arange(200).repeat(copies), TASK, 0.05)
        assert found.value == pytest.approx(scores[allowed], rel=2e-3)


@pytest.mark.parametrize(("ill_images", "share"), [(20, 1.0), (1, 0.0)])
def test_views_of_one_lesion_are_averaged_and_a_video_goes_by_its_worst_frames(ill_images, share):
    random, ill = np.random.default_rng(0), np.zeros((80, 20), bool)
    ill[:40, :ill_images] = True
    lift = 0.1 if ill_images == 20 else 0.5
    scores = with_score((random.random(ill.shape) / 2 + lift * ill).ravel())
    task, _ = patients.fit_groups(1 * ill.ravel(), scores, np.arange(80).repeat(20), TASK, 0.05)
    assert task.group_share == share


def test_a_patients_truth_is_the_most_severe_label():
    assert patients.truth(TASK, np.array([2, 2, 0, 0, 1])) == 1
    assert patients.truth(TASK, np.array([2, 2, 0])) == 0


def test_a_videos_severe_finding_comes_before_a_surer_mild_one():
    review = video.Review("exam", 0.5)
    frames = [(0.99, "benign", 1), *[(0, "benign", 1)] * 6, (0.95, "benign", 1), (0.6, "cancer", 2)]
    for time, (score, name, severity) in enumerate(frames):
        review.add(time, score, name, name, lambda: None, severity)
    assert [(each.predicted, each.frame) for each in review.notices] == [
        ("cancer", 8),
        ("benign", 0),
    ]
