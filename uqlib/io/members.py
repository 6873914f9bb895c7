"""An ensemble's members, read side by side in blocks so that none is ever whole in memory."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from operator import call
from pathlib import Path
from typing import Any

import numpy as np

from .._checks import Array
from .._chunks import chunks
from .._progress import progress_bar
from .files import read_labels
from .folders import predictions_in
from .formats import nnunet
from .formats.npy import Stream
from .grid import Grid, common_grid
from .raster import Raster
from .stacks import as_raster, read_images
from .storage import check_size, is_folder, is_path

BLOCK = 2**18  # values of one member at a time
OPEN_FILES = 100  # more members than this are read whole
SLACK = 0.02  # in a sum of probabilities that were saved in 8 or 16 bits


class Members:
    """N draws of one image: an array (N, *S, C), a list of arrays or files, or a folder.

    `blocks` gives their values in the order in which they are stored, and `turned` then takes any
    array over those pixels to `grid`. `class_axis` counts the axis of the draws too. Without it
    the classes are where the format says, or last, or first for `probabilities` whose last axis
    does not sum to 1. `like` are Rasters of the same image, which place nnU-Net's bare .npz.
    """

    def __init__(
        self,
        source: Any,
        *,
        probabilities: bool,
        class_axis: int | None = None,
        key: str | None = None,
        like: Sequence[Raster | None] = (),
    ) -> None:
        source = list(source) if isinstance(source, Iterator) else source
        self.files = _files(source)
        self._draws, grid = _opened(self.files, source, key)
        self.count, shape = len(self._draws), self._draws[0].shape
        self.dtype = np.result_type(*(draw.dtype for draw in self._draws))
        if not 2 <= len(shape) <= 4 or not math.prod(shape):
            raise ValueError(f"draws must have shape (N, *S, C), got {(self.count, *shape)}")
        axis = len(shape) - 1 if grid else self._class_axis(class_axis, probabilities)
        if 0 < axis < len(shape) - 1:
            self._draws = [
                np.moveaxis(one, axis, -1) for one in _whole(self.files, source, key).array
            ]
            shape, axis = self._draws[0].shape, len(shape) - 1
        self._is_reversed = getattr(self._draws[0], "is_fortran", False)
        self._by_class = (axis == 0) != self._is_reversed
        self._space = shape[1:] if axis == 0 else shape[:-1]
        self.classes, self.pixels = shape[axis], math.prod(self._space)
        self.grid = grid or Grid(self._space)
        self._mask: Array | None = None
        self._sure: Array | None = None
        if axis == 0 and len(shape) == 4 and getattr(self._draws[0], "key", "") in nnunet.KEYS:
            self._place_nnunet(like)

    def _class_axis(self, given: int | None, probabilities: bool) -> int:
        first = self._draws[0]
        ndim, last = len(first.shape), first.shape[-1]
        if given is not None:
            if given == 0 or not -ndim <= given <= ndim:
                raise ValueError(f"class_axis cannot be {given}; axis 0 counts the draws")
            return given - 1 if given > 0 else given % ndim
        if getattr(first, "key", "") in nnunet.KEYS and last == 1 and nnunet.wrote(self.files[0]):
            return 0
        if not probabilities or last == 1:
            return ndim - 1
        # The first values that are not zero tell whether the axis that is stored last sums to 1.
        is_reversed = getattr(first, "is_fortran", False)
        inner, outer = (0, ndim - 1) if is_reversed else (ndim - 1, 0)
        width = first.shape[inner]
        sums = np.zeros(1)
        with ExitStack() as stack:
            read = _reader(first, stack)
            for part in chunks(math.prod(first.shape) // width, BLOCK // width + 1):
                rows = read((part.stop - part.start) * width).reshape(-1, width)
                if (sums := np.nan_to_num(rows.sum(axis=1, dtype=float), nan=1)).any():
                    break
        is_cropped = (sums == 0) & (first.shape[outer] > 1)  # an empty foreground is zeros too
        is_softmax = ((np.abs(sums - 1) < SLACK) | is_cropped).all()
        return inner if is_softmax or (width == 1 < first.shape[outer] and is_reversed) else outer

    def _place_nnunet(self, like: Sequence[Raster | None]) -> None:
        grids = {}
        for file in filter(None, map(nnunet.mask_beside, self.files)):
            mask = read_labels(file)
            grids[str(file)] = mask.grid
            if file == nnunet.mask_beside(self.files[0]):
                self._mask = mask.array
        scans = [one.grid for one in like if one is not None and one.affine is not None]
        if grids or (scans and scans[0].crs is None):
            self.grid = common_grid(grids) if grids else scans[0]
            self._sure = np.full(self.pixels, -1, np.min_scalar_type(-self.classes - 1))
        else:
            shape = self._space[self._space[0] == 1 :]  # it keeps an image as one slice
            self.grid = Grid(shape, header={"format": "nnU-Net"})

    def blocks(self, progress: bool = True) -> Iterator[tuple[slice, slice, Array]]:
        """(classes, pixels, values (N, c, p)): class by class, or else all classes at once."""
        every = slice(0, self.classes)
        classes = chunks(self.classes, 1) if self._by_class else [every]
        pixels = chunks(self.pixels, BLOCK if self._by_class else BLOCK // self.classes + 1)
        with ExitStack() as stack:
            advance = stack.enter_context(
                progress_bar(self.classes * self.pixels, "reading", progress)
            )
            readers = [_reader(draw, stack) for draw in self._draws]
            each = stack.enter_context(ThreadPoolExecutor()).map if self.files else map
            for some, part in ((some, part) for some in classes for part in pixels):
                c, p = some.stop - some.start, part.stop - part.start
                values = np.stack(list(each(call, readers, [c * p] * self.count)), dtype=self.dtype)
                values = values.reshape(-1, p, c).swapaxes(1, 2)
                if self._sure is not None:
                    self._note_sure(self._sure[part], some, values[0])
                yield some, part, values
                advance(c * p)

    def _note_sure(self, sure: Array, classes: slice, values: Array) -> None:
        for label, chances in enumerate(values, classes.start + (self.classes == 1)):
            np.copyto(sure, label, where=chances > 0.5 + SLACK)
        if self.classes == 1:
            np.copyto(sure, 0, where=values[0] < 0.5 - SLACK)

    def _in_space(self, array: Array) -> Array:
        if not self._is_reversed:
            return array.reshape(*self._space, *array.shape[1:])
        axes = range(len(self._space))
        return np.moveaxis(array.reshape(*self._space[::-1], *array.shape[1:]), axes, axes[::-1])

    @cached_property
    def _order(self) -> str:
        assert self._sure is not None
        return nnunet.axis_order(self.files[0], self._in_space(self._sure), self.grid, self._mask)

    def turned(self, array: Array) -> Array:
        """(pixels, ...) in the blocks' order as (*grid.shape, ...). Call it after `blocks`."""
        placed = self._in_space(array)
        if self._sure is not None:
            placed = nnunet.turn(placed, self._order, self.grid)
        return placed.reshape(*self.grid.shape, *array.shape[1:])

    def array(self, progress: bool = True) -> Array:
        """All draws, (N, *grid.shape, C)."""
        if self.files:
            check_size(self.count * self.pixels * self.classes * self.dtype.itemsize)
        whole = np.empty((self.count, self.pixels, self.classes), self.dtype)
        for classes, pixels, values in self.blocks(progress):
            whole[:, pixels, classes] = values.swapaxes(1, 2)
        return np.moveaxis(self.turned(whole.swapaxes(0, 1)), -2, 0)


def _files(source: Any) -> list[Path]:
    if is_path(source) and not is_folder(source):
        raise ValueError(f"{source} is no folder; give a folder or a list, with a file a draw")
    if is_path(source):
        source = predictions_in(source)
    if not (isinstance(source, list | tuple) and all(map(is_path, source))):
        return []
    files = sorted(Path(file).expanduser() for file in source)  # a glob has no fixed order
    nnunet.check_one_case(files)
    return files


def _whole(files: list[Path], source: Any, key: str | None) -> Raster:
    return read_images(files, key=key) if files else as_raster(source, "maps", "draws")


def _opened(files: list[Path], source: Any, key: str | None) -> tuple[list[Any], Grid | None]:
    """Streams where all files allow it, or else arrays; and the grid, if the format has one."""
    if 0 < len(files) <= OPEN_FILES and all(f.suffix.lower() in (".npy", ".npz") for f in files):
        streams = [Stream.of(file, key) for file in files]
        if len({(stream.shape, stream.is_fortran) for stream in streams}) == 1:
            return streams, None
    stack = _whole(files, source, key)
    if stack.array.ndim < 2 or not len(stack.array):
        raise ValueError(f"draws must have shape (N, *S, C), got {stack.shape}")
    if stack.bands or stack.affine is not None or stack.spacing is not None:
        return list(stack.array if stack.bands else stack.array[..., None]), stack.grid
    return list(stack.array), None


def _reader(draw: Any, stack: ExitStack) -> Any:
    """A function that gives the next n stored values of a draw."""
    if isinstance(draw, Stream):
        return stack.enter_context(draw.opened())
    flat, done = draw.reshape(-1), 0

    def read(n: int) -> Array:
        nonlocal done
        done += n
        return flat[done - n : done]

    return read


def read_probabilities(
    source: Any, *, key: str | None = None, like: Sequence[Raster | None] = ()
) -> Raster:
    """One softmax (*S, C) from a file or an array, with its classes first or last.

    A single channel is the foreground's probability. Missing pixels are NaN.

    >>> np.save("softmax.npy", np.full((4, 6, 7), 0.25))
    >>> uq.io.read_probabilities("softmax.npy").shape
    (6, 7, 4)
    """
    members = Members([source], probabilities=True, key=key, like=like)
    array = members.array()[0]
    array = array.astype(np.result_type(np.float32, array), copy=False)
    if members.classes == 1:
        array = np.concatenate([1 - array, array], axis=-1)
    array[..., 0] += ~array.any(axis=-1)  # nnU-Net can leave zeros outside its crop
    if (array < -SLACK).any() or (np.abs(array.sum(axis=-1) - 1) > SLACK).any():
        raise ValueError(
            f"{source if is_path(source) else 'an array'} must hold probabilities that sum to 1 "
            f"over the classes, got {array.shape} from {np.nanmin(array):g} to "
            f"{np.nanmax(array):g}. Is it logits or labels? A foreground's probability alone "
            "needs a last axis of length 1"
        )
    return Raster.on(members.grid, array.clip(0, 1), bands=True)
