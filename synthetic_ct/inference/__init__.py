"""From an MR and a model file to a synthetic CT."""

from synthetic_ct.inference.inferer import PatchInferer
from synthetic_ct.inference.model import Model
from synthetic_ct.inference.model_file import ModelFile
from synthetic_ct.inference.restoration import RestoreWhereCut
from synthetic_ct.inference.runner import CaseRunner
from synthetic_ct.inference.runtime import Runtime
from synthetic_ct.inference.synthesis import Synthesis, Synthesizer
from synthetic_ct.inference.writer import ResultWriter

__all__ = [
    "CaseRunner",
    "Model",
    "ModelFile",
    "PatchInferer",
    "RestoreWhereCut",
    "ResultWriter",
    "Runtime",
    "Synthesis",
    "Synthesizer",
]
