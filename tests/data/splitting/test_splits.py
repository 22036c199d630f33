from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from attnjax.data.records import Record
from attnjax.data.splitting import splits
from tests.samples import data_settings


def records(clusters, labels):
    same = {"path": Path(), "identity": "", "width": 1, "height": 1}
    return [
        Record(**same, name=f"{n}", digest=f"{n}", cluster=cluster, label=f"{label}")
        for n, (cluster, label) in enumerate(zip(clusters, labels, strict=True))
    ]


@pytest.mark.parametrize("seed", range(10))
def test_splits_are_grouped_and_stratified_whatever_the_order(seed):
    clusters = np.random.default_rng(seed).integers(150, size=600)
    # Class 3 has a single group, which training must get.
    labels = np.where(clusters == clusters[0], 3, np.digitize(clusters, [90, 130]))
    made, settings = records(clusters, labels), data_settings(split_seed=seed).splitting
    split, _ = splits.complete(made, {}, settings)
    assert split == splits.complete(made[::-1], {}, settings)[0]
    assert len({(r.cluster, split[r.name]) for r in made}) == len(set(clusters))
    counts = Counter((r.label, split[r.name]) for r in made)
    assert counts["3", "train"] == (labels == 3).sum()
    for label in range(3):
        assert counts[f"{label}", "test"] / (labels == label).sum() == pytest.approx(0.2, abs=0.05)


def test_validation_is_carved_from_train_alone():
    named = {f"{n}": "train" if n < 40 else "test" for n in range(60)}
    split, _ = splits.complete(records(range(60), [0, 1] * 30), named, data_settings().splitting)
    assert Counter((named[name], split[name]) for name in named) == {
        ("train", "train"): 34,
        ("train", "val"): 6,
        ("test", "test"): 20,
    }
