"""Our weighted K-means against scikit-learn's."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from impaqmd.recon.classes.classifier import kmeans


@pytest.mark.parametrize(("seed", "size", "count"), [(1, 1, 3), (2, 2, 5), (3, 3, 12)])
def test_it_finds_the_centres_of_scikit_learn(seed, size, count):
    random = np.random.default_rng(seed)
    points, weights = random.gamma(2, size=(2000, size)), random.random(2000)
    other = KMeans(count, init=points[:count], tol=0, max_iter=1000)
    other.fit(points, sample_weight=weights)
    centres, labels = kmeans(points, weights, points[:count])
    np.testing.assert_allclose(centres, other.cluster_centers_, rtol=1e-9)
    np.testing.assert_array_equal(labels, other.labels_)


def test_equal_starts_leave_no_class_empty():
    points = np.repeat([0.0, 1.0, 5.0, 9.0], 50)[:, None]
    centres, _ = kmeans(points, np.ones(200), np.zeros((4, 1)))
    assert sorted(centres[:, 0]) == [0, 1, 5, 9]
