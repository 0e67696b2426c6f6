"""Finding the chunks in NetCDF, HDF5 and TIFF files."""

from .archive import scan

__all__ = ["scan"]
