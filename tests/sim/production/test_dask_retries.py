"""A chunk that Dask has given up, after the deaths of its workers, is submitted again."""

from types import SimpleNamespace
from unittest.mock import Mock

import distributed
import pytest

from impaqmd.errors import ImpaqmdError
from impaqmd.sim.production.dask_workers import Cluster


def cluster(failures):
    client = Mock(distributed.Client, **{"run.return_value": {}})
    killed = distributed.KilledWorker("chunk", SimpleNamespace(address="a worker"), 3)
    client.gather.side_effect = [killed] * failures + [["the chunk"]]
    found = Cluster(client)
    found.submit({}, 10, 20)
    return found


def test_it_is_the_same_chunk_each_time():
    found = cluster(3)
    assert found.oldest() == "the chunk"
    assert [call.args[-2:] for call in found.client.submit.call_args_list] == [(10, 20)] * 4


def test_a_chunk_that_always_kills_its_worker_ends_the_run():
    with pytest.raises(ImpaqmdError, match="the Dask cluster failed"):
        cluster(4).oldest()
