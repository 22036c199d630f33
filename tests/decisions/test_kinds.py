"""Grades and several findings, from probabilities to a decision."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

from attnjax.decisions import rule
from attnjax.decisions.held_out import HeldOut
from attnjax.decisions.labels import Labels
from attnjax.decisions.patients import Patient, Pooling
from attnjax.decisions.policy import Goals, Policy, fit_policy
from attnjax.model import batching

GRADES = Labels(("1", "2", "3", "4", "5"), kind="grades")
CHEST = Labels(("Line", "Mass", "No Finding", "Nodule"), ("No Finding",), ("Mass",), (), "findings")


@pytest.mark.parametrize("xp", [np, jnp])
def test_grades_have_one_peak_and_their_median_is_predicted(xp):
    raw = np.random.default_rng(0).dirichlet(np.ones(5), 200).astype(np.float32)
    shaped = GRADES.with_one_peak(xp.asarray(raw), xp)
    made = rule.decide(GRADES, Policy().cuts, shaped)
    for before, after, decision in zip(
        raw, np.asarray(shaped), made.decision.tolist(), strict=True
    ):
        peak = before.argmax()
        assert (np.diff(after[: peak + 1]) >= 0).all() and (np.diff(after[peak:]) <= 0).all()
        assert after[:decision].sum() < 0.5 <= after[: decision + 1].sum() + 1e-6
    np.testing.assert_allclose(GRADES.with_one_peak(shaped, xp), shaped, atol=1e-6)


def test_a_grade_is_decided_on_the_thresholds_side_and_a_severe_one_is_ruled_out():
    labels = Labels(GRADES.classes, ("1",), ("5",), kind="grades")
    probabilities = np.array([[0.6, 0.2, 0.1, 0.1, 0], [0.4, 0.3, 0.1, 0.1, 0.1]])
    made = rule.decide(labels, Policy(threshold=0.3, rule_out=0.05).cuts, probabilities)
    first, second = (rule.cells(labels, batching.rows(made, row)) for row in range(2))
    assert (first["predicted"], first["decision"]) == ("1", "2")
    assert (second["predicted"], second["reason"]) == ("2", "5 is not ruled out")
    assert first["expected_grade"] == pytest.approx(1.7)


def decided(line, mass, nodule):
    answers = np.array([[line, mass, nodule]])
    probabilities = CHEST.by_class((answers + 1.5) / 3)
    return batching.rows(rule.of_findings(CHEST, probabilities, answers, rule.Doubts()), 0)


@pytest.mark.parametrize("answers", list(itertools.product((0, 1), (0, 1, -1), (0, 1))))
def test_a_case_is_cleared_only_if_its_severe_finding_is_ruled_out(answers):
    made = decided(*answers)
    cells = rule.cells(CHEST, made)
    named = [name for name, answer in zip(CHEST.findings, answers, strict=True) if answer == 1]
    assert cells["predicted"] == ("|".join(named) or "No Finding")
    assert cells["decision"] == ("review" if answers[1] < 0 else cells["predicted"])
    assert cells["decision_Mass"] == {0: "no", 1: "yes", -1: "review"}[answers[1]]
    assert made.cleared(CHEST) == (answers[1] == 0)


def test_a_patient_has_the_findings_of_all_their_images():
    patient = Patient(CHEST, Pooling())

    def cells():
        return rule.cells(CHEST, batching.rows(patient.decided(), 0))

    patient.add(decided(1, 0, 0))
    patient.add(decided(0, 0, 1))
    assert cells()["decision"] == "Line|Nodule"
    patient.add(decided(0, -1, 0))
    assert cells()["reason"] == "Mass is not ruled out"
    patient.add(decided(0, 1, 0))
    assert cells()["decision"] == "Line|Mass|Nodule"
    patient.add_unreadable()
    assert cells()["decision"] == "review"
    assert (
        CHEST.of_patient(["No Finding", "Line|Mass?", "Nodule?", "Nodule"]) == "Line|Nodule|Mass?"
    )


@pytest.mark.parametrize("wanted", [0, 0.9])
def test_a_rare_finding_is_found_in_new_cases(wanted):
    def draw(seed):
        random = np.random.default_rng(seed)
        truth = (random.uniform(size=5000) < 0.03).astype(int)
        logits = np.log(3 / 97) + 1.5 * (random.normal(1.5 * truth) - 0.75)
        yes = 1 / (1 + np.exp(-logits))
        return HeldOut(CHEST.of_finding("Line"), truth, np.c_[1 - yes, yes], np.arange(5000))

    policy = fit_policy(draw(0), Goals(target_sensitivity=wanted), temperature=1)
    new = draw(1)
    found = rule.decide(new.labels, policy.cuts, new.probabilities).finding
    assert found[new.truth == 1].mean() == pytest.approx(wanted or 0.77, abs=0.08)
