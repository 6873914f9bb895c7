"""Is the model right? Its reliability, the error it expects, and ranges that hold."""

from .conformal import Calibration, calibrate
from .reliability import Reliability, reliability
from .review import expected_error, review_curve

__all__ = [
    "Calibration",
    "Reliability",
    "calibrate",
    "expected_error",
    "reliability",
    "review_curve",
]
