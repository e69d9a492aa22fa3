"""The components behind the MR-to-CT bundles."""

__version__ = "0.2.0.dev0"
