"""Production runs: start-up, memory, merging, Dask beside threads, and a run that is killed."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import distributed
import psutil
import pyarrow.parquet as pq

import impaqmd
from benchmarks import Cost, Row, command_cost, copies, cpu_seconds
from impaqmd.sim.particle_files.write import write_events
from impaqmd.sim.production.checkpoint import PartialRun
from impaqmd.sim.production.chunk import Chunk, describe_run
from impaqmd.sim.production.dask_workers import Cluster

CARBON = {"projectile": "12C", "target": "12C", "energy": 120, "seed": 1}
TIN = CARBON | {"projectile": "112Sn", "target": "112Sn"}
COMMAND = [sys.executable, "-m", "impaqmd"]
CHUNK = 2000
"""About the events in a Dask chunk of Sn+Sn."""
Rows = Iterator[Row]


def measure() -> list[Row]:
    rows = []
    for part in (start_up, memory_and_merging, dask, interruption, kills):
        with tempfile.TemporaryDirectory() as folder:
            rows += part(Path(folder))
    return rows


def start_up(folder: Path) -> Rows:
    for words in (["--help"], ["simulate", "--help"]):
        best = min(command_cost(*words).seconds for _ in range(9))
        yield f"impaqmd {' '.join(words)}", best, "s", "< 0.3"
    ten = [*_simulate(TIN, events=10, output=folder / "ten"), "--overwrite"]
    cold, *warm = (command_cost(*ten, NUMBA_CACHE_DIR=str(folder)).seconds for _ in range(4))
    yield "simulate, 10 events, first run", cold, "s", "< 30"
    yield "simulate, 10 events, warm cache", min(warm), "s", "< 2"


def memory_and_merging(folder: Path) -> Rows:
    impaqmd.simulate(**CARBON, events=1)
    for name, options, events in [("", [], 10_000), (" --fragments", ["--fragments"], 5000)]:
        sample = folder / f"sample{name}"
        small, large = (
            command_cost(*_simulate(CARBON, events=count, output=sample), "--overwrite", *options)
            for count in (events, 10 * events)
        )
        yield from _memory(f"simulate{name}", 10 * events, small, large)
        parts = copies(sample, 30)
        small, large = (
            command_cost("merge", *files, "-o", folder / "all", "--overwrite")
            for files in (parts[:3], parts)
        )
        yield from _memory(f"merge{name}", 300 * events, small, large)

    parts = copies(folder / "sample", 10)
    ours = cpu_seconds(lambda: impaqmd.merge(parts, folder / "all", overwrite=True))
    bare = cpu_seconds(lambda: _bare_merge(parts, folder / "bare"))
    yield "merge, 1,000,000 events, over bare pyarrow", ours / bare, "x", "< 2"
    ours = cpu_seconds(lambda: impaqmd.read_events(parts))
    bare = cpu_seconds(lambda: pq.read_table(parts).to_pandas())
    yield "read_events, 1,000,000 events, over bare pyarrow", ours / bare, "x", "< 2"
    yield from _writer(folder)


def dask(folder: Path) -> Rows:
    with _cluster(folder) as (client, scheduler, workers):
        address, everyone = client.scheduler.address, [psutil.Process(), scheduler, *workers]
        wall, cpu = {"threads": 0.0, "dask": 0.0}, {"threads": 0.0, "dask": 0.0}
        for events, order in [(50, wall), *[(5000, wall), (5000, list(wall)[::-1])] * 2]:
            for name in order:
                where = {"workers": 2} if name == "threads" else {"scheduler": address}
                for process in everyone[1:] if name == "threads" else ():
                    process.suspend()  # An idle cluster would take 5% of the threads' cores.
                start, used = time.perf_counter(), _cpu(*everyone)
                output = folder / name
                impaqmd.simulate(**TIN, events=events, output=output, overwrite=True, **where)
                if events > 50:  # The first round loads the compiled code.
                    wall[name] += time.perf_counter() - start
                    cpu[name] += _cpu(*everyone) - used
                for process in everyone[1:]:
                    process.resume()
        case = "Dask on two workers, over two threads: events"
        yield f"{case} a second", wall["threads"] / wall["dask"], "x", "> 0.9"
        yield f"{case} a CPU second, all processes", cpu["threads"] / cpu["dask"], "x", ""

        # Few events with spectra are as many bytes as a chunk of Sn+Sn, and much sooner made.
        settings = impaqmd.Settings(**CARBON, events=1, b=2, time=1, spectrum=True).stored()
        with closing(Cluster(client)) as pool:
            before, count = [_cpu(process) for process in everyone[:2]], 400
            for k in range(count + 6):
                if k < count:
                    pool.submit(settings, 0, 93)
                if k >= 6:
                    pool.oldest()
        for name, process, used in zip(("client", "scheduler"), everyone, before, strict=False):
            yield f"a chunk, to the Dask {name}", 1e3 * (_cpu(process) - used) / count, "CPU ms", ""


def interruption(folder: Path) -> Rows:
    """Watch a long run save its events for a minute, and then press Ctrl-C."""
    command = [*COMMAND, *_simulate(TIN, events=10**6, output=folder / "long")]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        time.sleep(60)
        saves = sorted(p.stat().st_mtime for p in folder.glob("long.partial/events-*"))
        start = time.time()
        process.send_signal(signal.SIGINT)
    yield "from Ctrl-C to the exit", time.time() - start, "s", "< 1"
    gaps = [later - earlier for earlier, later in pairwise([*saves, start])]
    yield "the most work that a kill would lose", max(gaps), "s", "< 30"


def kills(folder: Path) -> Rows:
    """SIGKILL one run twenty times: in start-up, generation or saving, as chance has it."""
    impaqmd.simulate(**CARBON, events=1)
    # Fifteen seconds of work are more than twenty such short lives can save.
    events = round(15 * 2000 / cpu_seconds(lambda: impaqmd.simulate(**CARBON, events=2000), 1))
    output, chance = folder / "killed", random.Random(1)
    command = [*COMMAND, *_simulate(CARBON, events=events, output=output, workers=1)]
    whole = impaqmd.simulate(**CARBON, events=events, output=folder / "whole", workers=2)
    killed = 0
    while killed < 20 and not output.exists():
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            saved = set(folder.glob("killed.partial/events-*"))
            # One kill in four may fall before the first events of its process are saved.
            while killed % 4 and saved == set(folder.glob("killed.partial/events-*")):
                if process.poll() is not None:
                    break
                time.sleep(0.01)
            time.sleep(chance.uniform(0, 1.8))
            process.kill()
        killed += process.returncode == -signal.SIGKILL
    yield "SIGKILLs of one run", killed, "kills", "20"
    parts = folder.glob("killed.partial/events-*")
    yield (
        "events saved between them",
        sum(pq.read_metadata(p).num_rows for p in parts),
        "events",
        "",
    )
    if not output.exists():
        subprocess.run(command, check=True, capture_output=True)
    same = pq.read_table(output).equals(pq.read_table(whole), check_metadata=True)
    yield "its table equals an uninterrupted run's", float(same), "1 = yes", "1"


def _writer(folder: Path) -> Rows:
    """Saving and then merging a million events, with the generator left out."""
    rows = pq.read_table(folder / "sample").combine_chunks().to_batches(CHUNK)
    rows = [batch for batch in rows if len(batch) == CHUNK]
    count = 1_000_000 // CHUNK
    whole = describe_run(impaqmd.Settings(**CARBON, events=count * CHUNK).stored())
    (folder / "work").mkdir()
    run = PartialRun(folder / "work", whole, overwrite=False)
    made = (Chunk(k * CHUNK, (k + 1) * CHUNK, rows[k % len(rows)], 0, CHUNK) for k in range(count))
    write = partial(write_events, label="Writing")
    saving = cpu_seconds(lambda: run.save(made), 1)
    merging = cpu_seconds(lambda: run.finish(folder / "written", write), 1)
    yield f"a chunk of {CHUNK:,} events, to save", 1e3 * saving / count, "CPU ms", ""
    yield f"a chunk of {CHUNK:,} events, to merge at the end", 1e3 * merging / count, "CPU ms", ""
    yield "an event on disk", (folder / "sample").stat().st_size / 100_000, "bytes", ""


def _memory(case: str, events: int, small: Cost, large: Cost) -> Rows:
    yield f"{case}, peak memory at {events:,} events", large.megabytes, "MB", "< 500"
    yield (
        f"{case}, that over a tenth of the events",
        large.megabytes / small.megabytes,
        "x",
        "< 1.2",
    )


def _bare_merge(parts: list[Path], output: Path) -> None:
    with pq.ParquetWriter(output, pq.read_schema(parts[0])) as writer:
        for part in parts:
            writer.write_table(pq.read_table(part))


@contextmanager
def _cluster(folder: Path) -> Iterator[tuple[Any, psutil.Process, list[psutil.Process]]]:
    """A scheduler and two workers of one thread, each a process on loopback."""
    contact = folder / "scheduler.json"
    shared = [f"--scheduler-file={contact}", "--host=127.0.0.1", "--no-dashboard"]
    scheduler = ["distributed.cli.dask_scheduler", "--port=0", "--dashboard-address=127.0.0.1:0"]
    worker = ["distributed.cli.dask_worker", "--nthreads=1", "--no-nanny"]
    with ExitStack() as stack:
        processes = []
        for words in (scheduler, worker, worker):
            command = [sys.executable, "-m", *words, *shared]
            processes.append(stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        client = stack.enter_context(distributed.Client(scheduler_file=str(contact)))
        client.wait_for_workers(2, timeout=120)
        yield client, processes[0], processes[1:]


def _simulate(settings: dict[str, Any], **more: object) -> list[str]:
    return ["simulate", *(f"--{name}={value}" for name, value in (settings | more).items())]


def _cpu(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)
