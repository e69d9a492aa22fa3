from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Finding, Notes


@dataclass(kw_only=True)
class ModelRecord:
    """A model did not beat water on its validation patients, or had none."""

    def __call__(self, case: Data) -> Notes:
        records = case["records"]
        if failings := [why for record in records if (why := record.failing())]:
            yield Finding("fail", failings[0])
        elif not all(record.is_validated for record in records):
            yield Finding("review", "the model was never validated on real pairs")
