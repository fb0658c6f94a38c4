"""Generators share the work arrays of a thread, and leave nothing in them for each other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from impaqmd import Beam, Generator, Model


def momenta(projectile, target, energy, **model):
    generator = Generator(Beam.named(projectile, target, energy), Model(**model), 1)
    return generator.history(range(20), 2.0).fragments.momentum


def test_events_do_not_depend_on_what_the_thread_generated_before():
    with ThreadPoolExecutor(1) as new_thread:
        first = new_thread.submit(momenta, "12C", "27Al", 60).result()
        new_thread.submit(momenta, "58Ni", "58Ni", 300, force="stiff").result()
        again = new_thread.submit(momenta, "12C", "27Al", 60).result()
    assert len(first) > 20
    np.testing.assert_array_equal(again, first)
