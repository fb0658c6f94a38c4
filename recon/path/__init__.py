"""The one path from a table to selected, weighted events."""
