"""References to and from VirtualiZarr and Icechunk. Each of those is imported only when it is used."""

from .icechunk_in import from_icechunk
from .icechunk_out import to_icechunk
from .virtualizarr_in import from_virtualizarr
from .virtualizarr_out import to_virtualizarr

__all__ = ["from_icechunk", "from_virtualizarr", "to_icechunk", "to_virtualizarr"]
