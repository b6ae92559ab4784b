"""Benchmarks, which docs/python.md describes. They are no part of the installed package."""
