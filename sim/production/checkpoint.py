"""A run that writes a file, and can be stopped at any moment and continued.

Its work folder holds `run.json`, the description of the whole run, and the events so far as small
event tables, each of which appears whole or not at all. At the end they are merged.
"""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from impaqmd.errors import InputError
from impaqmd.files.output import drafted
from impaqmd.files.read import open_run, read_run
from impaqmd.files.run import Run
from impaqmd.files.table import Table
from impaqmd.files.write import write_table
from impaqmd.sim.production.chunk import Chunk

SAVE_SECONDS = 10.0  # The longest that finished events wait in memory. A young run saves sooner.
PART_BYTES = 4 << 20  # The most that they take there.
_RUN = "run.json"
_PARTS = "events-*.parquet"


def stored_run(work: Path) -> Run | None:
    """The unfinished run in a work folder, if there is one. A damaged one is like no other."""
    try:
        run = Run.from_metadata(json.loads((work / _RUN).read_bytes()))
        return run if isinstance(run.settings["seed"], int) else Run()
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        return Run()


class PartialRun:
    """The saved events of a `run`, in the claimed folder `work`."""

    def __init__(self, work: Path, run: Run, *, overwrite: bool) -> None:
        self.work, self.run = work, run
        before = stored_run(work)
        differences = before and before.differences(run)
        if differences and not overwrite:
            raise InputError(
                f"the unfinished run in {work} differs from this one ({differences}): "
                "repeat its command to continue it, or add --overwrite to discard it"
            )
        if differences:
            self.discard()
        self.missing = self._gaps()  # The ranges of events that were still to be made at the start.
        self.saved = run.generated - sum(stop - first for first, stop in self.missing)
        if differences or before is None:
            with drafted(work, work / _RUN) as draft:
                draft.write_text(json.dumps(run.to_metadata(), indent=1))

    def save(self, chunks: Iterable[Chunk]) -> None:
        """Save consecutive chunks as they come, and what is at hand if they break off."""
        held: list[Chunk] = []
        size, start, due = 0, time.monotonic(), 0.0
        try:
            for chunk in chunks:
                held.append(chunk)
                size += chunk.rows.nbytes
                elapsed = time.monotonic() - start
                if size >= PART_BYTES or elapsed >= due:
                    self._save_part(held)
                    held, size = [], 0
                    due = elapsed + min(max(elapsed / 4, 1), SAVE_SECONDS)
        finally:
            if held:
                self._save_part(held)

    def finish(self, output: Path, write: Callable[[Table, Path], None]) -> None:
        """Let `write` merge the saved events into `output`, and only then remove them."""
        with drafted(self.work, output) as draft:
            write(open_run(self._parts()), draft)
        self.discard()

    def discard(self) -> None:
        """Remove the run's files; `run.json` last, so that no part is left without it."""
        for path in [*reversed(self._parts()), self.work / _RUN]:
            path.unlink(missing_ok=True)

    def _parts(self) -> list[Path]:
        return sorted(self.work.glob(_PARTS))

    def _gaps(self) -> list[tuple[int, int]]:
        """The ranges that no part holds. A part that cannot be used is removed, and made again."""
        ((following, stop),) = self.run.ranges
        gaps = []
        for part in self._parts():
            run = _run_like(part, self.run, extent=False)
            if run and following <= run.ranges[0][0] and run.ranges[0][1] <= stop:
                gaps.append((following, run.ranges[0][0]))
                following = run.ranges[0][1]
            else:
                part.unlink()
        return [(first, end) for first, end in [*gaps, (following, stop)] if first < end]

    def _save_part(self, chunks: list[Chunk]) -> None:
        first, stop = chunks[0].first, chunks[-1].stop
        # Named by its first event alone, a part that is saved again replaces itself.
        write_chunks(self.work, self.work / f"events-{first:013d}.parquet", self.run, chunks)
        self.saved += stop - first


def write_chunks(work: Path, path: Path, whole: Run, chunks: list[Chunk]) -> None:
    """Consecutive chunks of a `whole` run as an event table, drafted in the claimed `work`."""
    batches, trials = [chunk.rows for chunk in chunks], sum(chunk.trials for chunk in chunks)
    run = whole.with_events([[chunks[0].first, chunks[-1].stop]], sum(map(len, batches)), trials)
    with drafted(work, path) as draft:
        write_table(draft, batches[0].schema, batches, run)


def is_finished(work: Path, output: Path, run: Run) -> bool:
    """Whether this run had become `output` already, and was stopped while tidying `work`."""
    stored = stored_run(work)
    return bool(stored and not stored.differences(run) and _run_like(output, run, extent=True))


def _run_like(path: Path, run: Run, *, extent: bool) -> Run | None:
    """The run of a file, if it is whole and does not differ from `run`."""
    with suppress(InputError):
        if not (stated := read_run(path)).differences(run, extent=extent):
            return stated
    return None
