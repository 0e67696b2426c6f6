"""
Reads archives of NetCDF, HDF5, TIFF and Zarr files as one array, without copying them.

    temp = Zarrweave.open("archive.zw")["temp"]
    temp[:, :, 1]

Indices start at 1, and dimensions are reversed: `temp(time, lat, lon)` is indexed `[lon, lat, time]`.
"""
module Zarrweave

import Libdl

export ZWArray, ZWGroup, ZarrweaveError
export attributes, chunkof, concat, dimnames, locate, manifest, parts, sources, stored

include("library.jl")
include("elements.jl")
include("nodes.jl")
include("selection.jl")
include("reading.jl")
include("joining.jl")
include("manifest.jl")
include("show.jl")

end
