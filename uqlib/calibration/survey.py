"""An audit's statistics: which pixels to ask about, and what the answers say of the totals."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from .._checks import Array
from ._inputs import Prediction

AT_RANDOM = 1 / 3  # of the questions, so that sure pixels are checked too
POOL = 8  # times as many are drawn as can be asked, so that those asked lie more evenly
BLUR = 1.5  # pixels; an overconfident model doubts too thin a line along each border
TINY = 1e-12  # a model with no doubt at all is asked about evenly


class Survey(NamedTuple):
    """N images of C classes, and Q questions about them."""

    pixel_areas: Array  # (N,)
    mapped: Array  # (N, C): each class's predicted area
    expected: Array  # (C + 1,): the model's own totals Σp, and the area that it expects to be right
    # For each question:
    images: Array
    pixels: Array  # flat indices
    chances: Array  # of that pixel, at each draw
    labels: Array  # the predicted class
    probabilities: Array  # (Q, C)

    @property
    def weights(self) -> Array:
        """The area that each question stands for, (Q,)."""
        return self.pixel_areas[self.images] / self.chances

    def take(self, questions: Array) -> "Survey":
        return Survey(*self[:3], *(values[questions] for values in self[3:]))

    def totals(self) -> Array:
        """The model's totals of the C + 2 things estimated: classes, "cannot tell", and "right"."""
        return np.insert(self.expected, -1, 0)

    def guesses(self) -> Array:
        """The model's probability of each of those at each question, (Q, C + 2)."""
        right = self.probabilities[np.arange(len(self.labels)), self.labels]
        return np.c_[self.probabilities, np.zeros(len(right)), right]

    def terms(self, answers: Array) -> Array:
        """(yᵢ − pᵢ) · area / chance for the first n questions, (n, C + 2)."""
        n, classes = len(answers), self.probabilities.shape[1]
        truth = np.c_[answers[:, None] == np.arange(classes + 1), answers == self.labels[:n]]
        return (truth - self.guesses()[:n]) * self.weights[:n, None]

    def mistakes(self, answers: Array) -> Array:
        """The weights of the first n questions where the answer is not the map's, or else 0."""
        return self.weights[: len(answers)] * (answers != self.labels[: len(answers)])

    def unseen_weights(self, answers: Array) -> Array:
        """The weight of a mistake that no answer has met yet, (C + 2,).

        It is the mean weight of the pixels, each counted by its p(1 − p). A class that is nowhere
        predicted could be anywhere, so for it all pixels count alike. Its area would be missing
        from the other classes, each by its share of the map. An overconfident model errs where it
        does not doubt, so the weight is at least that of the mistakes met, of any class.
        """
        weights, guesses = self.weights, self.guesses()
        is_mapped = np.append(self.mapped.any(axis=0), [False, True])
        variances = (guesses * (1 - guesses)).clip(0) * is_mapped + TINY
        least = weight_met(np.append(0, self.mistakes(answers)))[-1]
        if not self.mapped.any(axis=0).all():
            taken = np.bincount(self.labels, weights**2, len(is_mapped) - 1) / weights.sum()
            least = np.maximum(least, np.append(taken, taken.sum()))
        return np.maximum(weights**2 @ variances / (weights @ variances), least)

    def estimates(self, answers: Array, level: float) -> tuple[Array, Array]:
        """The totals (C + 2,), and half of each one's interval."""
        terms, n = self.terms(answers), len(answers)
        totals = self.totals() + terms.sum(axis=0) / max(n, 1)
        if n < 2:
            return totals, np.full(len(totals), np.inf)
        return totals, half_width(terms.var(axis=0, ddof=1), n, self.unseen_weights(answers), level)


def weight_met(mistakes: Array) -> Array:
    """After each answer (..., n), the mistakes' mean weight, each counted by its variance w²."""
    return np.cumsum(mistakes**3, axis=-1) / (np.cumsum(mistakes**2, axis=-1) + TINY)


def half_width(variance: Any, n: Any, unseen: Any, level: float) -> Array:
    """Of the interval for a mean of n terms: the h that solves h² = z²(variance + unseen · h) / n.

    If the truth lay h away, mistakes of that area would have gone unseen, and would add to the
    variance. For equal weights that is the idea of Wilson's (1927) interval.
    """
    z = special.ndtri((1 + level) / 2)
    shift = z**2 * unseen / (2 * n)
    return shift + np.sqrt(z**2 * variance / n + shift**2)


def doubt(prediction: Prediction) -> Array:
    """√(Σₖ pₖ(1 − pₖ)) of each pixel, (P,), blurred before the root; 0 where it is missing."""
    variance = np.bincount(prediction.owners, prediction.variances(), len(prediction.present))
    image = variance.astype(np.float32).reshape(prediction.shape)
    blurred = ndimage.gaussian_filter(image, BLUR, mode="nearest", truncate=3).ravel()
    return np.sqrt(blurred + TINY) * prediction.present


def draw(
    images: Iterable[tuple[Prediction, float]], count: int, rng: np.random.Generator
) -> Survey:
    """`count` questions in one pass over each prediction and the area of its pixels.

    Each question is first set to be drawn by doubt, or by area alone. An image then takes it over
    with the chance of its own share of all that has been seen so far. At the end every question
    is an independent draw from all pixels (weighted reservoir sampling; Chao 1982).
    """
    by_doubt = rng.random(count) >= AT_RANDOM
    owners, pixels, labels = np.zeros((3, count), int)
    doubts, seen = np.zeros(count), np.zeros(2)
    pixel_areas, mapped, expected = [], [], []
    for index, (prediction, pixel_area) in enumerate(images):
        if index == 0:
            probabilities = np.zeros((count, prediction.n_classes), np.float32)
        own = doubt(prediction)
        for kind, weights in enumerate([prediction.present, own]):
            running = np.cumsum(weights, dtype=float)
            mass = pixel_area * running[-1]
            seen[kind] += mass
            taken = np.flatnonzero((by_doubt == kind) & (rng.random(count) * seen[kind] < mass))
            drawn = np.searchsorted(running, rng.random(len(taken)) * running[-1], side="right")
            owners[taken], pixels[taken], doubts[taken] = index, drawn, own[drawn]
            labels[taken], probabilities[taken] = prediction.winners[drawn], prediction.at(drawn)
        pixel_areas.append(pixel_area)
        mapped.append(pixel_area * prediction.areas(prediction.present))
        right = prediction.chance_of(prediction.winners)[prediction.present].sum(dtype=float)
        totals = prediction.totals() - prediction.areas(~prediction.present)
        expected.append(pixel_area * np.append(totals, right))
    if not seen.all():
        raise ValueError("there is no pixel to ask about")
    areas = np.array(pixel_areas, float)
    chances = areas[owners] * (AT_RANDOM / seen[0] + (1 - AT_RANDOM) * doubts / seen[1])
    questions = owners, pixels, chances, labels, probabilities
    return Survey(areas, np.array(mapped, float), np.sum(expected, axis=0), *questions)


def balanced(survey: Survey, rng: np.random.Generator) -> Survey:
    """The 2ᵐ questions in an order whose every beginning lies evenly over classes and images.

    They are sorted by predicted class and place. The first two then come one from each half, the
    first four from each quarter, and so on, with a coin for every choice (Owen 1995). So each keeps
    its chance, and their mean varies no more than that of independent questions.
    """
    order = np.zeros(1, int)
    while len(order) < len(survey.pixels):
        coins = rng.integers(2, size=len(order))
        order = np.append(2 * order + coins, 2 * order + 1 - coins)
    return survey.take(np.lexsort((survey.pixels, survey.images, survey.labels))[order])
