"""From a file's bands and palette to one map, label map or mask."""

import numpy as np

from .._checks import Array, as_mask, warn
from .raster import Contents
from .storage import PathLike


def all_bands_equal(contents: Contents) -> bool:
    """Whether the file holds grey that was saved as colour."""
    bands = np.moveaxis(contents.array, contents.band_axis or 0, 0)
    return all(np.array_equal(band, bands[0], equal_nan=True) for band in bands)


def one_band(contents: Contents, path: PathLike) -> Array:
    if contents.band_axis is None:
        return contents.array
    if not all_bands_equal(contents):
        raise ValueError(
            f"{path} has {contents.array.shape[contents.band_axis]} different bands where one is "
            "expected; use read_image for a picture, or read_maps for a stack"
        )
    return contents.array.take(0, contents.band_axis)


def values(contents: Contents, path: PathLike) -> Array:
    if contents.palette is None:
        return one_band(contents, path)
    colours = contents.palette.astype(np.uint8)[contents.array]
    if np.ptp(colours, axis=-1).any():
        raise ValueError(f"{path} has a colour palette, which hides the values; save those")
    return colours[..., 0]


def whole_numbers(array: Array, step: float) -> Array:
    """Undo NIfTI's scaling to `step`, which turns a label of 2 into 1.9999999995."""
    if step and np.abs(array - array.round()).max() <= min(step, 0.1):
        return array.round().astype(int)
    return array


def mask(contents: Contents, path: PathLike) -> Array:
    array = whole_numbers(contents.array, contents.step)
    if contents.palette is not None:
        black = contents.palette.sum(axis=1)[array] == 0
        if black.any() and (array[~black] == 0).any():
            warn(
                f"{path} has a palette whose index 0 is not black. The mask is what is not black; "
                "for the indices, use read_labels"
            )
        return ~black if black.any() else array != 0
    if contents.band_axis is None:
        return as_mask(array)

    bands = np.moveaxis(array, contents.band_axis, 0)
    bands = bands[:-1] if contents.may_end_in_alpha else bands
    inside, colours = np.asarray(as_mask(bands).any(axis=0)), bands.reshape(len(bands), -1)
    others = colours[:, (colours != colours[:, :1]).any(axis=0)]
    if contents.may_end_in_alpha and not others.size:
        raise ValueError(f"only the alpha channel of {path} varies; save it as a grey picture")
    if inside.all() and others.size and (others == others[:, :1]).all():
        raise ValueError(
            f"{path} has two colours and neither is black, so either could be the mask; "
            "save it in black and white"
        )
    if inside.all() and others.size:
        warn(f"{path} has no black pixel, so as a mask it leaves nothing out")
    return inside
