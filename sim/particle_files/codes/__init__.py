"""The event files of other codes: a reader for each format. `lists/formats.py` chooses one."""
