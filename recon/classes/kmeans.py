"""K-means (Eq. 13), for the classes of a reconstruction and of a trained model."""

from threadpoolctl import threadpool_limits

from impaqmd.recon.base.arrays import Array


def kmeans(points: Array, weights: Array, starts: Array) -> tuple[Array, Array]:
    """The centres, and each point's nearest. It runs on one thread, so that it repeats exactly."""
    from sklearn.cluster import KMeans

    with threadpool_limits(1):
        means = KMeans(len(starts), init=starts, tol=0, max_iter=1000)
        means.fit(points, sample_weight=weights)
    return means.cluster_centers_, means.labels_
