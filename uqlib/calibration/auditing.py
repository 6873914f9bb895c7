"""The true totals of a data set, from a person's answers about a few hundred pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special

from .. import io
from .._checks import Array, Seed, check_count, check_level, choose
from ..factors import FactorModel, as_class_names
from ._inputs import Prediction, about, check_classes, listed, predictions, unnamed
from .survey import AT_RANDOM, POOL, Survey, balanced, draw

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = io.Archive("audit", 1)
CANNOT_TELL = "cannot tell"
MOST_QUESTIONS = 2**15


class Question(NamedTuple):
    """Which class is truly at `pixel` of the image with this key or index?"""

    image: Any
    pixel: tuple[int, ...]


class Accuracy(NamedTuple):
    """The share of the area on which the predicted class is true."""

    estimate: float
    low: float
    high: float


@dataclass(eq=False, repr=False)
class Audit:
    """Questions about a set of images, the answers so far, and what follows; see `audit`."""

    survey: Survey
    images: list[Any]  # their keys
    shapes: list[list[int]]
    class_names: tuple[str, ...]
    unit: str
    _answers: list[int] = field(default_factory=list)  # "cannot tell" is the class after the last
    path: Path | None = None  # where each answer is saved
    _saved: dict[Path, list[int]] = field(default_factory=dict)

    @property
    def n_answers(self) -> int:
        return len(self._answers)

    def ask(self) -> Question:
        """The next question. It stays the same until it is answered, as none may be skipped."""
        if self.n_answers == len(self.survey.pixels):
            raise ValueError(f"all {self.n_answers:,} are answered; see uq.audit(questions=)")
        return self._question(self.n_answers)

    def answer(self, label: int | str | None) -> None:
        """The true class at the question's pixel, by number or name; None for "cannot tell"."""
        self.ask()
        names = [*self.class_names, CANNOT_TELL]
        if isinstance(label, str):
            label = names.index(choose(label, names, "label"))
        elif label is None:
            label = len(self.class_names)
        elif np.ndim(label) or label not in range(len(self.class_names)):
            raise ValueError(
                f"label must be a class from 0 to {len(self.class_names) - 1}, its name, or None "
                f"for {CANNOT_TELL!r}, got {label!r}"
            )
        self._keep([*self._answers, int(label)])

    def undo(self) -> None:
        """Take back the last answer, so that its question is asked again."""
        if not self._answers:
            raise ValueError("there is no answer to take back")
        self._keep(self._answers[:-1])

    def areas(self, level: float = 0.9) -> "DataFrame":
        """Each class's `mapped` area, and its true one as `estimate`, `low` and `high`, in `unit`.

        "Cannot tell" has a row once it was answered. An unbiased estimate of a rare class can
        fall below zero; the interval does not.
        """
        import pandas as pd

        values = np.c_[np.append(self.survey.mapped.sum(axis=0), 0), self._intervals(level)[:-1]]
        names = pd.Index([*self.class_names, CANNOT_TELL], name="class")
        table = pd.DataFrame(values, names, ["mapped", "estimate", "low", "high"])
        return table if self._untold() else table.iloc[:-1]

    def accuracy(self, level: float = 0.9) -> Accuracy:
        """The map's accuracy. "Cannot tell" counts as wrong, but for `high` as right."""
        *_, untold, right = self._intervals(level) / self.survey.mapped.sum()
        high = min(right[2] + untold[2] * bool(self._untold()), 1)
        return Accuracy(float(right[0]), float(right[1]), float(high))

    def answers_to_halve(self, level: float = 0.9) -> int:
        """About how many more answers would halve the width of every class's interval."""
        answers = np.array(self._answers, int)
        n, unseen = len(answers), self.survey.unseen_weights(answers)
        half = self.survey.estimates(answers, check_level(level, "level"))[1]
        # What `half_width` solves, solved again for the n that gives half of it
        more = 3 * n - 2 * special.ndtri((1 + level) / 2) ** 2 * unseen / half
        return max(math.ceil(more[:-2].max()), 2)

    def table(self) -> "DataFrame":
        """A row for each answer, with all that is needed to recompute the result.

        For each class k, and for "map is right", `p: k` is the model's probability at that pixel.
        `total: k` is its integral over all images, and `unseen: k` the weight that the interval
        gives to a mistake not yet met; both are the same in every row. See docs/ranges.md.
        """
        import pandas as pd

        survey, n, names = self.survey, self.n_answers, [*self.class_names, CANNOT_TELL]
        columns: dict[str, Any] = {
            "image": [self.images[index] for index in survey.images[:n]],
            "pixel": [self._question(index).pixel for index in range(n)],
            "area": survey.pixel_areas[survey.images[:n]],
            "chance": survey.chances[:n],
            "mapped": [names[label] for label in survey.labels[:n]],
            "answer": [names[label] for label in self._answers],
        }
        names.append("map is right")
        unseen = survey.unseen_weights(np.array(self._answers, int))
        parts = survey.guesses()[:n].T, survey.totals(), unseen
        for kind, values in zip(("p", "total", "unseen"), parts, strict=True):
            columns |= {f"{kind}: {k}": v for k, v in zip(names, values, strict=True)}
        return pd.DataFrame(columns, pd.RangeIndex(1, n + 1, name="question"))

    def __repr__(self) -> str:
        n, total = self.n_answers, self.survey.mapped.sum()
        number = f"{{:,.{max(0, 4 - math.floor(math.log10(total)))}f}}".format  # five digits
        images = f"{len(self.images):,} images" if len(self.images) > 1 else "one image"
        title = f"Audit of {images}, {number(total)} {self.unit}: {n:,} answers"
        if n < 2:
            return f"{title}. ask() gives the next question."
        accuracy = self.accuracy()
        unmet = min(1, (1 - 0.1 ** (1 / n)) / AT_RANDOM)  # so large, it is met 9 times in 10
        lines = [
            f"{title}, with 90% intervals",
            self.areas().rename_axis(None).to_string(float_format=number),
            f"Accuracy {accuracy.estimate:.1%} ({accuracy.low:.1%} to {accuracy.high:.1%}).",
            f"About {self.answers_to_halve():,} more answers would halve the widths.",
            "Assumed: the answers are true. The totals are of these images alone, and unbiased.",
            "Each interval is for one class, and approximate: mistakes where the model is sure",
            f"may not have been met yet, if they cover less than {unmet:.1%} of the area.",
        ]
        if untold := self._untold():
            lines.append(f'{untold} answers were "{CANNOT_TELL}": that area may be of any class.')
        return "\n".join(lines)

    def save(self, path: io.PathLike) -> None:
        """Write the questions and the answers so far to a versioned .npz file, atomically.

        `uq.load` opens it without the models. A file that holds other answers is not replaced.
        """
        path = Path(path).expanduser().resolve()
        if path.exists() and path.stat().st_size:
            other = _read(path)
            is_older = other._answers in (self._answers[: other.n_answers], self._saved.get(path))
            is_same = np.array_equal(other.survey.pixels, self.survey.pixels)
            if other._answers and not (is_same and is_older):
                raise FileExistsError(
                    f"{path} holds {other.n_answers} answers, not all of which this audit has; "
                    "resume with uq.audit(models, answers=path), or save elsewhere"
                )
        FORMAT.save(
            path,
            self.survey._asdict() | {"answers": np.array(self._answers, int)},
            images=[key if type(key) is int else str(key) for key in self.images],
            shapes=self.shapes,
            class_names=self.class_names,
            unit=self.unit,
        )
        self._saved[path] = self._answers

    def check(self, models: Any, *, spacing: Any = None, progress: bool = True) -> None:
        """Raise a ValueError unless `models` are the audited ones, under the same names.

        Pixel sizes are compared where the models or `spacing` give them.
        """
        left = {str(key): index for index, key in enumerate(self.images)}
        for key, prediction, units in _images(models, spacing, progress):
            with about(key):
                if (index := left.pop(str(key), None)) is None:
                    raise ValueError("the answers are for another data set, which lacks this image")
                check_classes(prediction, self.class_names, "the answers' data set")
                self._check_image(index, prediction, units)
            self.images[index] = key
        if left:
            raise ValueError(f"the answers are for another data set, which also has {[*left][:5]}")

    def _check_image(self, index: int, prediction: Prediction, units: io.Units) -> None:
        """It allows for rounding, as a network that is run again does not repeat to the bit."""
        own, size = self.survey.take(self.survey.images == index), self.survey.pixel_areas[index]
        areas = prediction.areas(prediction.present)
        if (
            list(prediction.shape) != self.shapes[index]
            or not np.allclose(areas, own.mapped[index] / size, atol=1e-3 * areas.sum())
            or not np.allclose(prediction.at(own.pixels), own.probabilities, atol=0.02)
        ):
            raise ValueError("the answers are for another data set, or another model")
        is_same_size = units.name == self.unit and math.isclose(units.scale, size, rel_tol=1e-3)
        if units.length != "pixels" and not is_same_size:
            raise ValueError(f"the answers are for pixels of {size:g} {self.unit}")

    def _question(self, number: int) -> Question:
        index = self.survey.images[number]
        pixel = np.unravel_index(self.survey.pixels[number], self.shapes[index])
        return Question(self.images[index], tuple(map(int, pixel)))

    def _untold(self) -> int:
        return self._answers.count(len(self.class_names))

    def _keep(self, answers: list[int]) -> None:
        """An answer that cannot be saved does not count."""
        before, self._answers = self._answers, answers
        try:
            if self.path is not None:
                self.save(self.path)
        except BaseException:
            self._answers = before
            raise

    def _intervals(self, level: float) -> Array:
        """Estimate, low and high of each class, "cannot tell" and "right", (C + 2, 3)."""
        answers, whole = np.array(self._answers, int), self.survey.mapped.sum()
        totals, half = self.survey.estimates(answers, check_level(level, "level"))
        return np.c_[totals, np.c_[totals - half, totals + half].clip(0, whole)]


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> Audit:
    """The audit in a file of `Audit.save`."""
    survey = Survey(*(arrays[name] for name in Survey._fields))
    details = header["images"], header["shapes"], tuple(header["class_names"]), header["unit"]
    return Audit(survey, *details, arrays["answers"].tolist())


def _read(path: Path) -> Audit:
    with io.reading(path) as file:
        return restore(*FORMAT.read(file))


def _images(
    models: Any, spacing: Any, progress: bool
) -> Iterator[tuple[Any, Prediction, io.Units]]:
    if isinstance(models, FactorModel) or hasattr(models, "__array__"):
        models = [models]
    for key, _, prediction in predictions(listed(models), 0, progress):
        with about(key):
            units = prediction.grid.units(spacing)
        yield key, prediction, units


def audit(
    models: Any,
    *,
    answers: io.PathLike | None = None,
    spacing: Any = None,
    class_names: Sequence[str] | None = None,
    questions: int = 4096,
    rng: Seed = 0,
    progress: bool = True,
) -> Audit:
    """Start or resume an audit, which asks a person the class of pixels that the model doubts.

    `models` is a list, dict, folder or generator of `FactorModel`s or probabilities (*S, C), of any
    sizes, or one alone; `class_names` is for those that have none. One pass draws all the
    `questions` that can be asked. With `answers`, a path, each answer is saved as it is given, and
    an audit that is there goes on.

    Pixel i is drawn with the chance πᵢ = ⅔ dᵢ/Σd + ⅓/N, where d = √Σₖ pₖ(1 − pₖ), blurred. The
    model's total Σp, plus the mean of (onehot(answer) − pᵢ)/πᵢ, is unbiased however wrong the model
    is (Hansen & Hurwitz 1943; Zrnic & Candès 2024). Totals are in the grids' units, or `spacing`'s.

    >>> truth = np.arange(400).reshape(20, 20) < 150  # the model expects 200 pixels of class 1
    >>> audit = uq.audit(np.full((20, 20, 2), 0.5))
    >>> for _ in range(200):
    ...     audit.answer(truth[audit.ask().pixel])
    >>> bool(audit.areas().low.iloc[1] < 150 < audit.areas().high.iloc[1] < 200)
    True
    """
    path = None if answers is None else Path(answers).expanduser().resolve()
    if path is not None and path.exists():
        result = _read(path)
        result.check(models, spacing=spacing, progress=progress)
        result.path, result._saved[path] = path, result._answers
        return result
    if check_count(questions, "questions") > MOST_QUESTIONS:
        raise ValueError(f"questions must be at most {MOST_QUESTIONS:,}, got {questions:,}")
    rng, pool = np.random.default_rng(rng), POOL * 2 ** int(questions - 1).bit_length()
    keys, shapes = [], []
    names: tuple[str, ...] = ()
    unit = ""

    def images() -> Iterator[tuple[Prediction, float]]:
        nonlocal names, unit
        for key, prediction, units in _images(models, spacing, progress):
            names, unit = prediction.class_names, unit or units.name
            if units.name != unit:
                raise ValueError(
                    f"image {key!r} is measured in {units.name}, but the first in {unit}, so they "
                    "cannot be added up; give each a grid, or audit them apart"
                )
            keys.append(key)
            shapes.append(list(prediction.shape))
            yield prediction, units.scale

    survey = balanced(draw(images(), pool, rng), rng).take(np.arange(questions))
    if names == unnamed(len(names)):
        names = as_class_names(class_names, len(names))
    if CANNOT_TELL in (name.casefold() for name in names):
        raise ValueError(
            f"{CANNOT_TELL!r} is an answer of every audit; give that class another name"
        )
    result = Audit(survey, keys, shapes, names, unit, path=path)
    result._keep([])  # a path that cannot be written fails now, not after the first answer
    return result
