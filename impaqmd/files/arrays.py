"""OLD: use impaqmd.files.memory."""

from impaqmd.files.memory import load_arrays as load_arrays  # OLD
