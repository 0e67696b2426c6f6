# Writes arrays as raw files with Kerchunk references. Sizes and chunks are given in Julia's order.

using Zarrweave: json

const FOLDER = mktempdir()

"The references of `values` in padded chunks, which go to a new file. `absent` chunks are left out."
function references(values::Array, dtype; chunks=size(values), absent=(), attributes=(;), fill=nothing)
    path, io = mktemp(FOLDER)
    metadata = (zarr_format=2, shape=reverse(size(values)), chunks=reverse(chunks), dtype, fill_value=fill)
    refs = Dict{String,Any}(".zarray" => metadata, ".zattrs" => attributes)
    for chunk in CartesianIndices(cld.(size(values), chunks))
        Tuple(chunk) in absent && continue
        ranges = map((i, n, stop) -> min.((i-1)*n+1:i*n, stop), Tuple(chunk), chunks, size(values))
        key = ndims(values) == 0 ? "0" : join(reverse(Tuple(chunk)) .- 1, '.')
        refs[key] = (path, position(io), write(io, values[ranges...]))
    end
    close(io)
    refs
end

function saved(refs)
    path = tempname(FOLDER) * ".json"
    write(path, json(refs))
    path
end

lazy(values, dtype; options...) = Zarrweave.open(saved(references(values, dtype; options...)))

function group(; attributes=(;), members...)
    refs = Dict{String,Any}("$name/$key" => value for (name, member) in members for (key, value) in member)
    merge(refs, Dict(".zgroup" => (zarr_format=2,), ".zattrs" => attributes))
end

"The kind of the `ZarrweaveError` that `f` throws."
function failure(f)
    try
        f()
        nothing
    catch e
        e isa ZarrweaveError ? e.kind : rethrow()
    end
end

"The number of read calls that `f` makes, by the kernel's count. A first run takes compilation out of it."
function readcalls(f)
    counter() = parse(Int, match(r"syscr: (\d+)", read("/proc/self/io", String))[1])
    f()
    before = counter()
    f()
    counter() - before
end
