from dataclasses import dataclass

from custom_transforms.base import Data, KeyedTransform, Keys


@dataclass(kw_only=True, eq=False)
class KeepCompleteMRd(KeyedTransform):
    """Copy an MR and its channels to ``complete_<key>``, before they are truncated.

    >>> import torch
    >>> sorted(KeepCompleteMRd()({"mr": torch.ones(1), "mr_fat": torch.ones(1), "channels": ["fat"]}))
    ['channels', 'complete_mr', 'complete_mr_fat', 'mr', 'mr_fat']
    """

    keys: Keys = ("mr",)

    def __call__(self, data: Data) -> Data:
        return data | {f"complete_{key}": data[key].clone() for key in self.keys_and_channels(data)}
