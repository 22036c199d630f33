import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from attnjax.decisions import familiarity

MIXING = np.random.default_rng(0).normal(size=(30, 30)) * np.geomspace(1, 0.1, 30)[:, None]


def vectors(count, seed, shift=0, sharpness=10):
    values = np.random.default_rng(seed).normal(size=(3, count, 30)) @ MIXING + shift
    named = dict(zip(("spread", "subject", "texture"), values, strict=True))
    return named | {"sharpness": np.full((count, 1), sharpness)}


def summary_of(images):
    count = len(images["texture"])
    return familiarity.summarise(images, np.arange(count) % 5, np.ones((1, count), bool))[0]


KNOWN = summary_of(vectors(400, 0))


def test_the_distance_is_that_of_scikit_learns_probabilistic_pca():
    pca, others = PCA(16).fit(vectors(400, 0)["texture"]), vectors(9, 1)
    expected = cdist(others["texture"], [pca.mean_], "mahalanobis", VI=pca.get_precision())
    np.testing.assert_allclose(KNOWN.measures(others)["elsewhere"], expected, rtol=3e-3)


def test_like_images_pass_and_a_site_can_be_added():
    own, far = vectors(1000, 1), vectors(1000, 2, shift=3)
    assert KNOWN.is_unfamiliar(own).mean() < 0.01
    assert 0.01 < KNOWN.is_other_site(own).mean() < 0.1
    assert KNOWN.is_unfamiliar(far).all()
    assert KNOWN.is_unfamiliar(vectors(9, 1, sharpness=1)).all()
    both = KNOWN.with_site(vectors(30, 3, shift=3))
    for batch in (own, far):
        assert both.is_other_site(batch).mean() < 0.2
    assert both.is_other_site(vectors(9, 4, shift=-3)).all()


def joined(*batches):
    return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


def another_kind(count):
    """It varies in the directions in which the training images vary least."""
    values = 9 * np.random.default_rng(0).normal(size=(count, 14)) @ np.linalg.svd(MIXING)[2][16:]
    return vectors(count, 0) | {"spread": values, "subject": values}


def test_no_chain_of_sites_makes_an_image_familiar():
    known, probes = KNOWN, joined(*(vectors(20, 9, shift) for shift in np.arange(8) / 8))
    for step in range(1, 8):
        known = known.with_site(vectors(30, step, shift=step / 8, sharpness=10 / step))
    assert 0 < KNOWN.is_unfamiliar(probes).mean() < 1
    assert (known.is_unfamiliar(probes) == KNOWN.is_unfamiliar(probes)).all()
    assert known.is_unfamiliar(vectors(9, 1, sharpness=1)).all()


def test_outliers_are_other_kinds_and_blurred_images_but_not_a_distant_scanner():
    assert KNOWN.outliers(another_kind(10)).all()
    mixed = KNOWN.outliers(joined(vectors(40, 1), another_kind(6)))
    assert mixed.tolist() == [False] * 40 + [True] * 6
    distant = joined(vectors(30, 2, shift=3), vectors(2, 3, sharpness=1))
    assert KNOWN.is_unfamiliar(distant).all()
    assert KNOWN.outliers(distant).tolist() == [False] * 30 + [True] * 2


def test_too_few_images_leave_no_summary():
    assert summary_of(vectors(19, 0)) is None


def test_a_held_out_site_has_no_say_in_the_limits_that_judge_it():
    site = vectors(100, 1, shift=3)
    images = joined(vectors(400, 0), site)
    (without,) = familiarity.summarise(images, np.arange(500) % 5, np.arange(500)[None] < 400)
    np.testing.assert_equal(without.limits, KNOWN.limits)
    assert without.is_other_site(site).all()


def test_a_site_that_release_2_stored_stands_only_if_its_mean_is_familiar():
    centres = {
        name: centre + np.float32([[0], [0.1], [50]]) for name, centre in KNOWN.centres.items()
    }
    stored = KNOWN._replace(
        centres=centres, limits={k: v.repeat(3) for k, v in KNOWN.limits.items()}
    )
    far = {name: each + 50 for name, each in vectors(5, 1).items()}
    assert stored.is_unfamiliar(far).mean() < 0.5
    assert stored.vetted().is_unfamiliar(far).all()
    assert len(stored.vetted().centres["subject"]) == 2
