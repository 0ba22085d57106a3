from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401 (its pool must be loaded to be counted)
from threadpoolctl import threadpool_info, threadpool_limits

from pfsastore.threads import one_blas_thread


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_users_blas_threads_are_put_back():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = blas_threads()
        assert one_blas_thread()(blas_threads)() == {1}
        list(pool.map(one_blas_thread()(blas_threads), range(20)))
        assert blas_threads() == before
