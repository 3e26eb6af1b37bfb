"""Runs a stencil on a cluster. Each worker gets the function as source, and compiles it itself."""

import dask.array
import numpy as np
import stripmine
from distributed import Client, LocalCluster


@stripmine.jit
def smooth(u):
    v = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return v


def main():
    grid = np.random.default_rng(0).random((600, 600))
    chunks = dask.array.from_array(grid, chunks=200)
    smoothed = chunks.map_overlap(smooth, depth=1, boundary="none", meta=grid[:0, :0])
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        with Client(cluster):
            result = smoothed.compute()
    np.testing.assert_array_equal(result, smooth(grid))
    print("two worker processes agree with one")


if __name__ == "__main__":
    main()
