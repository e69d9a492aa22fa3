"""Compare synthetic CTs with real ones."""

from synthetic_ct.evaluation.evaluator import Evaluator
from synthetic_ct.evaluation.tables import ScoreTables

__all__ = ["Evaluator", "ScoreTables"]
