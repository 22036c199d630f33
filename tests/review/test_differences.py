import dataclasses
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from attnjax.data.records import Record
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.decisions.rule import Doubts, decide
from attnjax.evaluation.scores import Scores
from attnjax.model.core import MAIN
from attnjax.review.differences import Place, looser

LABELS = Labels(("benign", "cancer", "normal"), ("normal",), ("cancer",))
TRUTH = ["cancer"] * 20 + ["benign"] * 40 + ["normal"] * 20
POLICY = Policy(rule_out=0.1)


def scored(wrong=(), is_elsewhere=False):
    """Each image is taken for its label, but for those that `wrong` gives another."""
    blank = Record(path=Path(), name="", digest="", identity="", width=1, height=1, label="")
    records = [
        dataclasses.replace(blank, name=f"{n}.png", label=label, cluster=n)
        for n, label in enumerate(TRUTH)
    ]
    taken = [LABELS.classes.index(dict(wrong).get(n, label)) for n, label in enumerate(TRUTH)]
    doubts = Doubts(other_site=np.full(len(TRUTH), is_elsewhere))
    made = decide(LABELS, POLICY.cuts, 0.01 + 0.97 * np.eye(3)[taken], doubts)
    return Scores(LABELS, records, made, measures={"pointing": np.full(len(TRUTH), np.nan)})


def model(**policy):
    own = dataclasses.replace(POLICY, **policy)
    return SimpleNamespace(questions={MAIN: LABELS}, policy_of=lambda _: own)


def test_a_doubling_of_missed_cancers_is_named_though_its_interval_holds_zero():
    place = Place("the test images", "", scored({0: "benign"}), scored({0: "benign", 7: "benign"}))
    assert list(place.more_missed()) == [
        "It misses more cancer images among the test images: 2 of 20, against 1 before. "
        "Newly missed: 7.png."
    ]
    first = place.rows()[0]
    assert (first["title"], first["verdict"]) == ("Severe cases missed", "more missed")
    assert first["change"]["low"] <= 0
    assert not list(place._replace(before=place.after, after=place.before).more_missed())


@pytest.mark.parametrize(("missed", "is_named"), [(1, False), (24, True)])
def test_milder_findings_are_warned_of_once_many_are_missed(missed, is_named):
    after = scored(dict.fromkeys(range(20, 20 + missed), "normal"))
    warnings = list(Place("the site", "", scored(), after).more_missed())
    assert [f"with a finding among the site: {missed} of 60" in w for w in warnings] == [
        True
    ] * is_named


def test_a_looser_threshold_is_named_also_where_only_the_site_stopped_being_foreign():
    assert not list(looser(model(), model(rule_out=0.05), None))
    assert list(looser(model(), model(rule_out=0.2), None)) == [
        "It rules out cancer more readily: at a chance of under 20%, against 10% before."
    ]
    site = Place("the site", "", scored(is_elsewhere=True), scored())
    (warning,) = looser(model(), model(), site)
    assert "among the site: at a chance of under 10%, against 7.5% before" in warning


def test_a_change_of_every_image_is_a_clear_change():
    after = scored(dict.fromkeys(range(20, 80), "cancer"))
    rows = {row["title"]: row for row in Place("", "", scored(), after).rows()}
    assert (rows["Others cleared"]["change"]["value"], rows["Others cleared"]["verdict"]) == (
        -1,
        "worse",
    )
