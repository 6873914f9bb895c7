"""GeoTIFF's place on the Earth (OGC 19-008), and GDAL's missing pixels."""

import logging
from typing import Any

import numpy as np

from ..._checks import Array
from ..grid import Grid

SCALE, TIEPOINT, MATRIX, NO_DATA = 33550, 33922, 34264, 42113  # tags
KEYS, NUMBERS, TEXT = 34735, 34736, 34737  # the tags that hold the GeoKeys
TYPES = {SCALE: "d", TIEPOINT: "d", MATRIX: "d", KEYS: "H", NUMBERS: "d", TEXT: "s"}
MODEL, RASTER, GEOGRAPHIC = 1024, 1025, 2048  # GeoKeys
PROJECTED, PROJECTION, UNIT = 3072, 3075, 3076
PIXEL_IS_POINT, MERCATOR, USER_DEFINED = 2, 7, 32767
MILLIMETRES = {9001: 1000, 9002: 304.8, 9003: 1_200_000 / 3937}  # metres, feet, US survey feet
MERCATORS = (3395, 3785, 3857)  # their metres are true only at the equator
IN_METRES = (258, 269, 326, 327)  # hundreds of EPSG codes: UTM on ETRS89, NAD83 and WGS 84

# tifffile cannot parse float32's minimum as no-data, and says so; `missing` reads the tag itself.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def grid(page: Any) -> Grid | None:
    """The page's grid. It has a spacing only where the map's units are lengths on the ground."""
    tags = {code: page.tags[code].value for code in TYPES if code in page.tags}
    if not tags.keys() & {TIEPOINT, MATRIX}:
        return None
    keys, tags = _keys(tags), {code: np.ravel(value).tolist() for code, value in tags.items()}
    affine, code = _affine(tags, keys), keys.get(PROJECTED, keys.get(GEOGRAPHIC, USER_DEFINED))
    unit = MILLIMETRES.get(keys.get(UNIT, 9001 if code // 100 in IN_METRES else 0))
    is_to_scale = (
        keys.get(MODEL) == 1 and code not in MERCATORS and keys.get(PROJECTION) != MERCATOR
    )
    spacing = None
    if affine is not None and unit and is_to_scale:
        spacing = tuple(unit * np.linalg.norm(affine[:2, :2], axis=0))
    own = {key: value for key, value in keys.items() if key != RASTER}
    crs = f"EPSG:{code}" if code != USER_DEFINED else str(own or "")
    header = {"format": "GeoTIFF", "tags": [list(tag) for tag in tags.items()]}
    return Grid((page.imagelength, page.imagewidth), spacing, affine, crs, header)


def _keys(tags: dict[int, Any]) -> dict[int, Any]:
    """The GeoKeys that are numbers. The others only describe them in words."""
    rows = np.reshape(tags.get(KEYS, ()), (-1, 4))[1:].tolist()
    numbers = np.ravel(tags.get(NUMBERS, ())).tolist()
    return {key: numbers[at] if home else at for key, home, _, at in rows if home in (0, NUMBERS)}


def _affine(tags: dict[int, Any], keys: dict[int, Any]) -> Array | None:
    """From (row, column) to the pixel's centre on the map; None for control points alone."""
    if SCALE in tags and TIEPOINT in tags:
        (column, row, _, x, y), (width, height) = tags[TIEPOINT][:5], tags[SCALE][:2]
        top = np.array([[width, 0, 0, x - column * width], [0, -height, 0, y + row * height]])
    elif MATRIX in tags:
        top = np.reshape(tags[MATRIX], (4, 4))[:2]
    else:
        return None
    half = 0 if keys.get(RASTER) == PIXEL_IS_POINT else 0.5
    from_index = np.array([[0, 1, 0, half], [1, 0, 0, half], [0, 0, 0, 0], [0, 0, 0, 1]])
    return np.vstack([top @ from_index, np.eye(4)[2:]])


def placed(array: Array, place: Grid) -> tuple[Array, list[Any]]:
    """`array` with a no-data value for NaN, and the tags that put it on `place`, for tifffile."""
    tags = dict(place.header.get("tags", ()))
    if tags and not np.array_equal(_affine(tags, _keys(tags)), place.affine):  # type: ignore[arg-type]
        raise ValueError("its affine is no longer its GeoTIFF's; write it with rasterio")
    extra = [
        (code, TYPES[code], len(value), value[0].encode() if code == TEXT else value)
        for code, value in tags.items()
    ]
    if not (tags and (holes := np.isnan(array)).any()):
        return array, extra
    if np.isin(array[~holes], range(255)).all():  # labels
        return np.where(holes, 255, array).astype(np.uint8), [*extra, (NO_DATA, "s", 0, "255")]
    return array, [*extra, (NO_DATA, "s", 0, "nan")]


def missing(page: Any, array: Array) -> Array | None:
    """Where `array` holds the page's no-data value."""
    if NO_DATA not in page.tags:
        return None
    value = float(page.tags[NO_DATA].value.replace(",", "."))
    if np.isnan(value):
        return np.isnan(array)
    if 3.4e38 < abs(value) < 3.41e38:  # float32's limit, which programs print with few digits
        return np.sign(value) * array.astype(float) > 3.4e38
    return array == value
