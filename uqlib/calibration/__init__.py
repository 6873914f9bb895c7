"""Is the model right? Its reliability, the error it expects, ranges that hold, and audits."""

from .auditing import Accuracy, Audit, Question, audit
from .conformal import Calibration, calibrate
from .reliability import Reliability, reliability
from .review import expected_error, review_curve

__all__ = [
    "Accuracy",
    "Audit",
    "Calibration",
    "Question",
    "Reliability",
    "audit",
    "calibrate",
    "expected_error",
    "reliability",
    "review_curve",
]
