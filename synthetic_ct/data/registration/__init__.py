"""Align a CT with an MR, and judge how well they are aligned."""

from synthetic_ct.data.registration.alignment import misalignment
from synthetic_ct.data.registration.solver import Registration

__all__ = ["Registration", "misalignment"]
