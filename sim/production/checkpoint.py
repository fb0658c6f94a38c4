"""A run that writes a file, and can be stopped at any moment and continued.

Its work folder holds `run.json`, the metadata of the whole run, and the events so far as small
event tables, each of which appears whole or not at all. At the end they are merged.
"""

import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from impaqmd.errors import InputError
from impaqmd.files.output import drafted
from impaqmd.files.run import Metadata, differences, with_ranges
from impaqmd.files.table import Tables, open_tables, read_metadata, write_table
from impaqmd.sim.production.chunk import Chunk

SAVE_SECONDS = 10.0
"""The longest that finished events wait in memory. A young run saves more often."""
PART_BYTES = 4 << 20
_RUN, _PARTS = "run.json", "events-*.parquet"


def stored_run(work: Path) -> Metadata | None:
    """The metadata of the unfinished run in a work folder, if there is one."""
    try:
        run = json.loads((work / _RUN).read_bytes())
        return run if isinstance(run["settings"]["seed"], int) else {"settings": {}}
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        return {"settings": {}}


class PartialRun:
    """The saved events of the run `metadata`, in the claimed folder `work`."""

    def __init__(self, work: Path, metadata: Metadata, *, overwrite: bool) -> None:
        self.work, self.metadata = work, metadata
        before = stored_run(work)
        found = before is not None and differences(before, metadata)
        if found and not overwrite:
            raise InputError(
                f"the unfinished run in {work} differs from this one ({found}): "
                "repeat its command to continue it, or add --overwrite to discard it"
            )
        if found:
            self.discard()
        self.missing = self._gaps()
        """The ranges of events that were still to be made at the start."""
        self.saved = metadata["settings"]["events"] - sum(b - a for a, b in self.missing)
        if found or before is None:
            with drafted(work, work / _RUN) as draft:
                draft.write_text(json.dumps(metadata, indent=1))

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

    def finish(self, output: Path, write: Callable[[Tables, Path], None]) -> None:
        """Let `write` merge the saved events into `output`, and only then remove them."""
        with drafted(self.work, output) as draft:
            write(open_tables(self._parts()), draft)
        self.discard()

    def discard(self) -> None:
        """Remove the run's files; `run.json` last, so that no part is left without it."""
        for path in [*reversed(self._parts()), self.work / _RUN]:
            path.unlink(missing_ok=True)

    def _parts(self) -> list[Path]:
        return sorted(self.work.glob(_PARTS))

    def _gaps(self) -> list[tuple[int, int]]:
        """The ranges that no part holds. A part that cannot be used is removed, and made again."""
        ((following, stop),) = self.metadata["ranges"]
        gaps = []
        for part in self._parts():
            span = self._span(part)
            if span is None or span[0] < following or span[1] > stop:
                part.unlink()
            else:
                gaps.append((following, span[0]))
                following = span[1]
        return [(first, end) for first, end in [*gaps, (following, stop)] if first < end]

    def _span(self, part: Path) -> list[int] | None:
        try:
            metadata = read_metadata(part)
        except InputError:
            return None
        if metadata is None or differences(metadata, self.metadata, extent=False):
            return None
        return metadata["ranges"][0]

    def _save_part(self, chunks: list[Chunk]) -> None:
        first, stop = chunks[0].first, chunks[-1].stop
        batches = [chunk.rows for chunk in chunks]
        trials = sum(chunk.trials for chunk in chunks)
        metadata = with_ranges(self.metadata, [[first, stop]], sum(map(len, batches)), trials)
        # Named by its first event alone, a part that is saved again replaces itself.
        with drafted(self.work, self.work / f"events-{first:013d}.parquet") as draft:
            write_table(draft, batches[0].schema, batches, metadata)
        self.saved += stop - first


def is_finished(work: Path, output: Path, metadata: Metadata) -> bool:
    """Whether this run had become `output` already, and was stopped while tidying `work`."""
    run = stored_run(work)
    try:
        written = read_metadata(output) if run else None
    except InputError:
        return False
    return all(other and not differences(other, metadata) for other in (run, written))
