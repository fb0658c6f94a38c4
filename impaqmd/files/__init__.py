"""What both halves need to find, read and write files."""
