"""The public data, and the networks that are trained on it."""
