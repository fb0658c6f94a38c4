"""However a run is stopped, the same command finishes it, and the table is the same."""

import json
import shutil
import signal

import pyarrow.parquet as pq
import pytest

import impaqmd
from impaqmd.cli import main
from impaqmd.files.read import read_run
from impaqmd.sim.production import checkpoint, workers


def parts(output):
    return sorted(output.with_name(f"{output.name}.partial").glob("events-*"))


RUN = "from impaqmd.cli import main; main()"
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
"""A job in a shell's background inherits an ignored Ctrl-C."""


def assert_as_if_uninterrupted(output):
    whole = output.with_name("uninterrupted")
    impaqmd.simulate(**read_run(output).settings, output=whole)
    assert pq.read_table(output).equals(pq.read_table(whole), check_metadata=True)
    assert not output.with_name(f"{output.name}.partial").exists()


@pytest.fixture
def made(monkeypatch):
    """The events that are generated from now on."""
    events, make_chunk = [], workers.make_chunk

    def recording(settings, first, stop):
        events.extend(range(first, stop))
        return make_chunk(settings, first, stop)

    monkeypatch.setattr(workers, "make_chunk", recording)
    return events


@pytest.fixture
def stopped(carbon, tmp_path, monkeypatch):
    """The output of a run of 300 events that has saved them all, in several parts."""

    def interrupt(self, *_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "PART_BYTES", 1)
        patch.setattr(checkpoint.PartialRun, "finish", interrupt)
        impaqmd.simulate(**carbon, events=300, workers=1, output=tmp_path / "a")
    return tmp_path / "a"


def test_signals_lose_nothing_and_a_drawn_seed_is_kept(launch, words, wait_for, refusal, tmp_path):
    output = tmp_path / "a.parquet"
    argv = words(events=8000, seed=None, output=output)
    saved = []
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        before = len(parts(output))
        process = launch("-c", HEED_CTRL_C + RUN, *argv, "--workers=1")
        wait_for(lambda: len(parts(output)) > before)  # noqa: B023
        process.send_signal(signal.SIGSTOP)
        assert "another process is writing" in refusal(*argv, "--overwrite")
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        errors = process.communicate()[1]
        assert (process.returncode, output.exists()) == (-number, False)
        assert "Traceback" not in errors
        assert ("repeat the command" in errors) == (number != signal.SIGKILL)
        assert set(saved) < set(parts(output))
        saved = parts(output)
    seed = read_run(saved[0]).settings["seed"]
    main(argv)
    assert read_run(output).settings["seed"] == seed
    assert_as_if_uninterrupted(output)


KILLS = """
import json, os, random, sys, time
from pathlib import Path
import impaqmd
from impaqmd.sim.production.chunk import make_chunk
from impaqmd.sim.production import checkpoint, workers

settings, folder, wanted = json.loads(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
simulate, chance, kills, runs = impaqmd.simulate, random.Random(0), 0, 0
make_chunk(impaqmd.Settings(**settings).stored(), 0, 1)
checkpoint.PART_BYTES, workers.Pool.chunk_seconds = 1, 0.002  # It is saving most of the time.
while kills < wanted:
    output, runs, patience = folder / f"run{runs}", runs + 1, 0.05
    while not output.exists() or output.with_suffix(".partial").joinpath("run.json").exists():
        if not (child := os.fork()):
            simulate(**settings, output=output, workers=2)
            os._exit(0)
        time.sleep(chance.uniform(0, patience := 1.1 * patience))
        os.kill(child, 9)
        status = os.waitpid(child, 0)[1]
        assert status in (0, 9)
        kills += status == 9
"""


def test_twenty_kills_amid_saving_and_merging_change_nothing(launch, carbon, tmp_path):
    settings = carbon | {"events": 300}
    process = launch("-c", KILLS, json.dumps(settings), tmp_path, 20)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    whole = pq.read_table(impaqmd.simulate(**settings, output=tmp_path / "whole"))
    outputs = [path for path in tmp_path.glob("run*") if path.is_file()]
    assert outputs
    assert all(pq.read_table(path).equals(whole, check_metadata=True) for path in outputs)


def test_a_full_disk_gets_one_line_and_the_run_continues(launch, words, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)); "
    argv = words(events=3000, output=tmp_path / "a")
    process = launch("-c", limit + RUN, *argv)
    (line,) = process.communicate()[1].splitlines()
    assert "File too large" in line
    assert "repeat the command" in line
    assert (process.returncode, (tmp_path / "a").exists()) == (1, False)
    main(argv)
    assert_as_if_uninterrupted(tmp_path / "a")


def test_only_lost_and_damaged_parts_are_made_again(stopped, words, made):
    lost, _, damaged = parts(stopped)[1:4]
    again = [k for part in (lost, damaged) for k in range(*read_run(part).ranges[0])]
    lost.unlink()
    damaged.write_bytes(b"")
    main(words(events=300, output=stopped))
    assert sorted(made) == again
    assert_as_if_uninterrupted(stopped)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"energy": 100}, "energy is 120.0 against 100.0"),
        ({"seed": 8}, "seed is 7 against 8"),
        ({"events": 400}, "events is 300 against 400"),
    ],
)
def test_other_settings_are_refused_unless_told_to_overwrite(
    changes, cause, stopped, words, refusal
):
    argv, before = words(**{"events": 300, "output": stopped} | changes), parts(stopped)
    assert cause in refusal(*argv)
    assert parts(stopped) == before
    main([*argv, "--overwrite"])
    assert changes.items() <= read_run(stopped).settings.items()
    assert_as_if_uninterrupted(stopped)


def test_other_code_is_refused(stopped, words, refusal):
    run = stopped.with_name("a.partial") / "run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"code": "older"}))
    assert "the code is older" in refusal(*words(events=300, output=stopped))


def test_overwrite_still_continues_the_same_run(stopped, words, made):
    stopped.write_text("an older output")
    main([*words(events=300, output=stopped), "--overwrite"])
    assert (made, read_run(stopped).rows) == ([], 300)


def test_a_run_killed_while_tidying_up_is_finished(stopped, words, made, refusal, tmp_path):
    argv = words(events=300, output=stopped)
    shutil.copytree(tmp_path / "a.partial", tmp_path / "kept")
    main(argv)
    (tmp_path / "kept").rename(tmp_path / "a.partial")
    parts(stopped)[-1].unlink()
    main(argv)
    assert (made, [path.name for path in tmp_path.iterdir()]) == ([], ["a"])
    assert "add --overwrite" in refusal(*argv)
