"""A real scheduler and worker processes on loopback."""

import socket
import subprocess
import threading

import pyarrow.parquet as pq
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.errors import InputError

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp://"
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def add_worker(client, launch, wait_for, tmp_path):
    started = []

    def add_worker(**env):
        options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
        address = client.scheduler.address
        started.append(
            launch("-m", "distributed.cli.dask_worker", address, *options, env=env, **quiet)
        )
        return started[-1]

    yield add_worker
    for worker in started:
        worker.kill()
    wait_for(lambda: not client.nthreads())


def test_a_killed_worker_changes_nothing(client, add_worker, carbon, words, wait_for, tmp_path):
    doomed, _ = add_worker(), add_worker()
    client.wait_for_workers(2)
    address, output, unfinished = client.scheduler.address, tmp_path / "dask", []

    def kill():
        wait_for(lambda: any(tmp_path.glob("dask.partial/events-*")))
        wait_for(lambda: all(client.processing().values()))
        doomed.kill()
        unfinished.append(not output.exists())

    killer = threading.Thread(target=kill)
    killer.start()
    main(words(events=10_000, output=output, scheduler=address))
    killer.join()
    assert (unfinished, len(client.nthreads())) == ([True], 1)
    threads = impaqmd.simulate(**carbon, events=10_000, output=tmp_path / "threads")
    assert pq.read_table(output).equals(pq.read_table(threads), check_metadata=True)

    frame = impaqmd.simulate(**carbon, events=50, scheduler=client)
    assert frame.equals(impaqmd.simulate(**carbon, events=50))
    assert client.status == "running"


def test_a_worker_with_other_code_is_refused(client, add_worker, carbon, copy_of_package):
    with (copy_of_package / "impaqmd" / "constants.py").open("a") as source:
        source.write("MASS = 938.0\n")
    add_worker(PYTHONPATH=copy_of_package)
    with pytest.raises(InputError, match="a Dask worker has impaqmd"):  # It joins in mid-run.
        impaqmd.simulate(**carbon, events=5, scheduler=client)
    with pytest.raises(InputError, match=r"the worker at tcp://127\.0\.0\.1"):
        impaqmd.simulate(**carbon, events=5, scheduler=client)


def test_a_worker_without_our_code_is_refused(client, add_worker, carbon, tmp_path):
    (tmp_path / "impaqmd.py").touch()
    add_worker(PYTHONPATH=tmp_path)
    for _ in ("joining", "present"):
        with pytest.raises(InputError, match="no such impaqmd"):
            impaqmd.simulate(**carbon, events=5, scheduler=client)


def test_an_absent_scheduler_gets_one_line(words, refusal, monkeypatch, tmp_path):
    monkeypatch.setattr("impaqmd.sim.production.dask_workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        line = refusal(*words(events=1, output=tmp_path / "a", scheduler=address))
    assert f"no Dask scheduler answers at {address}" in line
    assert not any(tmp_path.iterdir())
