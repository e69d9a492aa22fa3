"""What the transforms that spoil an MR share. They leave the CT whole, so a network learns to repair."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields

import cv2
import numpy as np
from monai.transforms import Randomizable

from custom_transforms.base import Data, KeyedTransform, Keys, channel_keys, require_number
from custom_transforms.geometry.axial import Axial, on_grid_of

#: Changes (plane, row, column) of one slice, in units in which its tissue is about 1.
Spoiler = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Section:
    """The body in one slice, by which an artefact is placed."""

    body: np.ndarray
    pixel_mm: float
    neighbours: int  # the planes after the first that are of other slices

    def grid_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """The position of each row and column, shaped to broadcast."""
        rows, columns = (np.arange(size, dtype=np.float32) * self.pixel_mm for size in self.body.shape)
        return rows[:, None], columns

    def outline_mm(self) -> np.ndarray:
        """Points on the skin, as (point, row or column)."""
        lines, _ = cv2.findContours(self.body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        return (max(lines, key=len)[:, 0, ::-1] * self.pixel_mm).astype(np.float32)


@dataclass(kw_only=True, eq=False)
class Artefact(KeyedTransform, Randomizable):
    """Spoil each slice with probability ``prob``, alike in the MR, its neighbours and its channels.

    MONAI's own ghosts and noise draw once for a whole volume, and its holes are boxes placed at random. These
    draw for each slice, and are placed by its body. Pixels must be square.
    """

    keys: Keys = ("mr",)
    prob: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("prob", self.prob, low=0, high=1)
        for name in (field.name for field in fields(self) if field.name.startswith("max_")):
            require_number(name, getattr(self, name), low=0.01)

    @abstractmethod
    def draw(self, section: Section) -> Spoiler: ...

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            mr = Axial.of(data[key])
            if not (chosen := chosen_slices(data, mr.shape[0], self.prob, self.R)):
                continue
            names = [key, *channel_keys(data, key)]
            images = [Axial.of(data[name]).voxels.astype(np.float32) for name in names]
            tissue = np.concatenate([np.full(len(image), _tissue_signal(image)) for image in images])
            units = tissue.astype(np.float32)[:, None, None]
            for group in chosen:
                body = cv2.blur(images[0][0, group[len(group) // 2]], (5, 5)) > 0.25 * tissue[0]
                if not body.any():
                    continue
                spoil = self.draw(Section(body, float(mr.spacing_mm[1]), len(images[0]) - 1))
                for index in group:
                    planes = spoil(np.concatenate([image[:, index] for image in images]) / units) * units
                    for image, own in zip(images, np.split(planes, np.cumsum(list(map(len, images))))):  # noqa: B905
                        image[:, index] = own
            data |= {name: on_grid_of(data[name], image) for name, image in zip(names, images, strict=True)}
        return data

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.R.uniform(np.log(low), np.log(high))))

    def noisy(self, planes: np.ndarray, deviation: float | np.ndarray) -> np.ndarray:
        """The magnitude, with complex noise added."""
        rng = np.random.default_rng(self.R.randint(2**31))
        real, imaginary = rng.standard_normal((2, *planes.shape), dtype=np.float32) * deviation
        return np.sqrt((planes + real) ** 2 + imaginary**2)


def chosen_slices(data: Data, count: int, prob: float, random: np.random.RandomState) -> list[np.ndarray]:
    """Groups of slices that are to change alike: single ones, or with ``keep_3d`` all or none."""
    slices = np.arange(count)
    groups = [slices] if data.get("keep_3d") else slices[:, None]
    return [group for group in groups if random.random() < prob]


def _tissue_signal(image: np.ndarray) -> float:
    """The mean with each voxel weighted by its signal, which air does not lower."""
    sample = image[0, :, ::4, ::4].clip(min=0)
    return float((sample**2).sum() / sample.sum()) if sample.any() else 1.0
