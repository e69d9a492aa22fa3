"""Generated patients, so that the demo and the tests need no outside data."""

from synthetic_ct.data.phantoms.abdomen import abdomen_phantom
from synthetic_ct.data.phantoms.head import head_phantom
from synthetic_ct.data.phantoms.scene import Phantom

__all__ = ["Phantom", "abdomen_phantom", "head_phantom"]
