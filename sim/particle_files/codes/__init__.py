"""The event files of other codes: one file reads, and perhaps writes, each format."""
