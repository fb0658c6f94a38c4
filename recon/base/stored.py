"""OLD: use impaqmd.files.store."""

# fmt: off
# ruff: noqa
from impaqmd.files import store
from impaqmd.files.btable import write_b_table  # OLD
from impaqmd.files.store import write_rows  # OLD
read_record = lambda file, newest, what, build: store.read_record(file, build, newest=newest, what=what)  # OLD
