"""``synthetic-ct serve``: a DICOM node that keeps its model warm."""
