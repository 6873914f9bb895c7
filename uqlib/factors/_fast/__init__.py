"""Kernels, threads and the optimiser: how the ideas one level up are made fast."""
