"""Public data, and the networks that the benchmarks train on it."""

from benchmarks.data.networks import held_out
from benchmarks.data.sources import path

__all__ = ["held_out", "path"]
