import numpy as np
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from attnjax.inference import familiarity

MIXING = np.random.default_rng(0).normal(size=(30, 30)) * np.geomspace(1, 0.1, 30)[:, None]


def vectors(count, seed, shift=0, sharpness=10):
    values = np.random.default_rng(seed).normal(size=(3, count, 30)) @ MIXING + shift
    named = dict(zip(("spread", "subject", "texture"), values, strict=True))
    return named | {"sharpness": np.full((count, 1), sharpness)}


KNOWN = familiarity.summarise(vectors(400, 0), np.arange(400) % 5)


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
        assert both.is_unfamiliar(batch).mean() < 0.01
        assert both.is_other_site(batch).mean() < 0.2
    assert both.is_unfamiliar(vectors(9, 4, shift=-3)).all()


def test_too_few_images_leave_no_summary():
    assert familiarity.summarise(vectors(19, 0), np.arange(19) % 5) is None
