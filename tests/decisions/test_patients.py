"""All scores here are simulated."""

import jax
import numpy as np
import pytest
from scipy import special

from attnjax.decisions import patients
from attnjax.decisions.held_out import HeldOut
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Patient, Pooling
from attnjax.decisions.policy import Goals, Policy, fit_policy
from attnjax.decisions.rule import Doubts, cells, decide

LABELS = Labels(("normal", "cancer"), ("normal",), ("cancer",))
IMAGES = Policy(rule_out=0.1)


def cohort(count, views, seed, ill_views=None):
    """Every second patient has cancer, which shows in all of their views or in the first few."""
    truth = (np.arange(count) % 2)[:, None] * (np.arange(views) < (ill_views or views))
    scores = special.expit(np.random.default_rng(seed).normal(3 * truth - 2, 1.5)).ravel()
    return HeldOut(LABELS, truth.ravel(), np.c_[1 - scores, scores], np.arange(count).repeat(views))


def fitted(scores, goals=None):
    goals = goals or Goals()
    of_images = fit_policy(scores, goals, temperature=1)
    return of_images, patients.fit_pooling(
        scores, patients.members(scores.groups), goals, of_images
    )


def answer(pooling, scores, of_images=IMAGES, unreadable=0, **doubts):
    scores = np.array(scores, float)
    made = decide(LABELS, of_images.cuts, np.c_[1 - scores, scores], Doubts(**doubts))
    patient = Patient(LABELS, pooling)
    for row in range(len(scores)):
        patient.add(jax.tree.map(lambda column, row=row: column[row], made))
    for _ in range(unreadable):
        patient.add_unreadable()
    return cells(LABELS, jax.tree.map(lambda column: column[0], patient.decided()))


def test_nineteen_normal_views_do_not_hide_a_cancer_from_a_model_of_single_images():
    of_images, pooling = fitted(cohort(400, 1, 0))
    assert answer(pooling, [0.001] * 19 + [0.999], of_images)["decision"] == "cancer"
    assert answer(pooling, [0.001] * 20, of_images)["decision"] == "normal"


@pytest.mark.parametrize("seed", range(5))
def test_without_proof_a_patient_is_cleared_only_if_each_image_is(seed):
    random = np.random.default_rng(seed)
    pooling = Pooling(Policy(rule_out=random.random()), random.choice([0, 0.25, 1]))
    for _ in range(40):
        scores = random.random(random.integers(1, 30)) ** 12
        is_cleared = answer(pooling, scores)["decision"] == "normal"
        assert not is_cleared or scores.max() < IMAGES.rule_out


def test_pooling_may_overrule_an_image_only_for_patients_like_those_that_proved_it():
    of_images, pooling = fitted(cohort(200, 4, 0))
    assert (pooling.share, pooling.proven_sizes) == (1, (4, 4))
    views = [0.01, 0.01, 0.01, 0.3]
    assert answer(pooling, views, of_images)["decision"] == "normal"
    for size in (3, 20):
        found = answer(pooling, [*[0.01] * (size - 1), 0.3], of_images)
        assert (found["decision"], found["reason"]) == ("review", "an image is not cleared")
    one, all_ = np.arange(4) == 3, np.ones(4, bool)
    for doubts in ({"unfamiliar": one}, {"missing_inputs": one}, {"other_site": all_}):
        assert answer(pooling, views, of_images, **doubts)["decision"] == "review"
    assert fitted(cohort(116, 4, 0))[1].proven_sizes == (0, 0)  # 58 of them have cancer.


@pytest.mark.parametrize(
    ("scores", "decision"), [([0.001] * 4, "review"), ([], "review"), ([0.99] * 4, "cancer")]
)
def test_a_patient_with_an_unreadable_image_is_never_cleared(scores, decision):
    found = answer(Pooling(IMAGES, 1, proven_sizes=(1, 9)), scores, unreadable=1)
    assert found["decision"] == decision
    assert found["reason"] == "an image could not be read" * (decision == "review")


def test_a_video_goes_by_its_worst_frames():
    assert fitted(cohort(200, 20, 0, ill_views=1))[1].share <= 0.1


@pytest.mark.parametrize(("count", "views", "ill_views"), [(20, 4, 4), (300, 4, 4), (300, 6, 1)])
def test_each_goal_holds_on_new_patients(count, views, ill_views):
    new = cohort(120, views, 99, ill_views).probabilities[:, 1].reshape(-1, views)[1::2]
    found = []
    for seed in range(6):
        of_images, pooling = fitted(cohort(count, views, seed, ill_views), Goals(0.9))
        found += [answer(pooling, scores, of_images) for scores in new]
    assert np.mean([row["finding"] for row in found]) > 0.85
    assert np.mean([row["decision"] == "normal" for row in found]) <= 0.05
    assert ("threshold" in pooling.policy.reasons) == (count == 20)
