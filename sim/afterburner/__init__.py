"""Fragments and their decay, made from another code's nucleons."""
