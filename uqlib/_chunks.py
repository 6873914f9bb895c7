"""Cut long work into pieces that fit in the cache."""


def chunks(length: int, size: int = 4096) -> list[slice]:
    """Slices of a fixed size, so that sums do not depend on the number of threads."""
    return [slice(start, min(start + size, length)) for start in range(0, max(length, 1), size)]
