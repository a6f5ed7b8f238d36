"""The number of this release, which saved fits and reports record."""

__version__ = "0.3.0.dev0"
