"""What a model is, its file, and the fast way to run it. Training and inference both stand on it."""

from synthetic_ct.model.model import Model
from synthetic_ct.model.model_file import ModelFile
from synthetic_ct.model.runtime import Runtime

__all__ = ["Model", "ModelFile", "Runtime"]
