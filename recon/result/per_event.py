# OLD: the whole file. Use result/prediction.py.
from types import SimpleNamespace
from typing import Any

from impaqmd.recon.path.steps import EventStream, Steps
from impaqmd.recon.result.prediction import classify_events
from impaqmd.recon.result.prediction import posteriors as posteriors


def posterior_batches(result: Any, rows: Any) -> Any:
    return rows.under(result)


def measured_batches(result: Any, rows: Any) -> Any:
    stream = EventStream(rows.source, Steps(correction=result.correction), result.observables)
    for x in classify_events(result, stream, unchecked=rows._unchecked):
        yield SimpleNamespace(batch=x.batch.rows, values=x.batch.observables, labels=x.label)
