"""The trainer, the methods that it can run, and its handlers."""

from synthetic_ct.training.budget import Budget, linear_decay, warm_cosine
from synthetic_ct.training.comp_cycle import CompCycleGAN
from synthetic_ct.training.conditional_gan import ConditionalGAN
from synthetic_ct.training.folds import train_folds
from synthetic_ct.training.handlers import FreezeBatchNorm, Progress, Validation
from synthetic_ct.training.level_cross_entropy import LevelCrossEntropy
from synthetic_ct.training.losses import Loss
from synthetic_ct.training.muon import ConvMuon
from synthetic_ct.training.paired import Paired
from synthetic_ct.training.run_folder import RunFolder
from synthetic_ct.training.trainer import Trainer

__all__ = [
    "Budget",
    "CompCycleGAN",
    "ConditionalGAN",
    "ConvMuon",
    "FreezeBatchNorm",
    "LevelCrossEntropy",
    "Loss",
    "Paired",
    "Progress",
    "RunFolder",
    "Trainer",
    "Validation",
    "linear_decay",
    "train_folds",
    "warm_cosine",
]
