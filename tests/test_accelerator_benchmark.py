"""The GPU command's judgements. `python benchmarks/accelerator.py --small` runs the rest."""

import re
import time

import accelerator
import numpy as np
import pytest


@pytest.mark.parametrize(("value", "error"), [(4.5, 0.1), (np.nan, np.inf)])
def test_the_worst_result_is_named(value, error):
    reference = {"loss": np.ones(1), "gradient": np.array([3, 4.0]), "flat": np.zeros(2)}
    found = reference | {"gradient": np.array([3, value])}
    assert accelerator.worst(found, reference) == ("gradient", pytest.approx(error))


@pytest.mark.parametrize(
    ("compiled", "words"),
    [(1.6, "1.60× .* meets"), (1.2, "1.20× .* misses"), (None, "2.00× .* unsettled")],
)
def test_only_a_lead_over_every_peer_meets_the_target(compiled, words):
    assert re.match(words, accelerator.verdict({"attnjax": 1, "eager": 2, "compile": compiled}))


def test_a_check_that_runs_out_of_time_fails():
    jobs = accelerator.Jobs("cpu", deadline=time.monotonic())
    assert accelerator.check("ops", jobs) == {"passed": False, "detail": "out of time"}
