"""A reader for each form that data come in. Each gives `Bins`, or an `EventSource`."""
