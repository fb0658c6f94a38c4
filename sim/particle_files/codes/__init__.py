"""The readers of other codes' event files."""
