from attnjax.report import headlines


def estimate(value, low, high):
    return {"value": value, "low": low, "high": high}


def test_a_worse_decision_is_said_beside_a_better_ranking():
    found = {
        "reader/birads/sensitivity_difference": estimate(0.04, -0.02, 0.11),
        "reader/birads/specificity_difference": estimate(-0.15, -0.25, -0.05),
    }
    said = headlines._of_deciding(found, "birads")
    assert "a lower specificity, by -0.150 (-0.250 to -0.050)" in said
    assert "sensitivity" not in said


def test_clear_miscalibration_and_a_subgroup_that_is_never_cleared_are_said():
    found = {"calibration_intercept": estimate(-0.7, -1.5, -0.1)}
    found["severe/specificity"] = estimate(0.3, 0.2, 0.4)
    subgroups = [
        {"column": "age", "value": value, "severe/specificity": share}
        for value, share in (("young", 0.6), ("old", 0.0))
    ]
    risks, uncleared = headlines.cautions(found, subgroups)
    assert "too high" in risks
    assert "(age: old)" in uncleared
    found["calibration_intercept"] = estimate(-0.7, -1.5, 0.1)
    assert not headlines.cautions(found, subgroups[:1])
