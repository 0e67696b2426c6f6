# Where each chunk is.

const MISSING, INLINE, WHOLE_FILE = 0xffffffff, 0xfffffffe, -1

struct CReferences
    count::Csize_t
    positions::Ptr{UInt64}
    location_ids::Ptr{UInt32}
    offsets::Ptr{Int64}
    lengths::Ptr{Int64}
    locations::Cstring
    locations_len::Csize_t
    inline_data::Ptr{UInt8}
    inline_len::Csize_t
end

"A chunk in a file. `offset` counts bytes from 0, as `seek` does, and `length` is `nothing` for a whole file."
struct Reference
    location::String
    offset::Int64
    length::Union{Int64,Nothing}
end

"For each chunk: a `Reference`, the bytes of an inline chunk, or `missing`."
struct Manifest{N} <: AbstractArray{Union{Reference,Vector{UInt8},Missing},N}
    handle::Handle
    size::NTuple{N,Int}
end

"The array's `Manifest`. It is `nothing` for a view, and for a concatenation of `parts` that share no grid."
function manifest(a::ZWArray)
    handle = @make zw_manifest_free zw_array_manifest(a.stored::Ptr{Cvoid})
    handle.pointer == C_NULL ? nothing : Manifest(handle, @shape zw_manifest_shape(handle::Ptr{Cvoid}))
end

Base.size(m::Manifest) = m.size

function Base.getindex(m::Manifest{N}, I::Vararg{Int,N}) where {N}
    checkbounds(m, I...)
    coords = UInt64[i - 1 for i in reverse(I)]
    table = @make zw_references_free zw_manifest_lookup(
        m.handle::Ptr{Cvoid}, coords::Ptr{UInt64}, 1::Csize_t, N::Csize_t,
    )
    consume(CReferences, table) do row
        id, offset, length = unsafe_load(row.location_ids), unsafe_load(row.offsets), unsafe_load(row.lengths)
        id == MISSING && return missing
        id == INLINE && return UInt8[unsafe_load(row.inline_data + offset, i) for i in 1:length]
        Reference(unsafe_string(row.locations), offset, length == WHOLE_FILE ? nothing : length)
    end
end

"The index in `manifest(a)` of the chunk that holds `a[I...]`."
function chunkof(a::ZWArray{T,N}, I...) where {T,N}
    index, chunk = Int64[i - 1 for i in reverse(Tuple(CartesianIndices(a)[I...]::CartesianIndex))], zeros(Int64, N)
    grid = @make zw_grid_free zw_array_grid(a.stored::Ptr{Cvoid})
    @check zw_grid_chunk_of(grid::Ptr{Cvoid}, true::Bool, index::Ptr{Int64}, 1::Csize_t, N::Csize_t, chunk::Ptr{Int64})
    CartesianIndex(ntuple(d -> chunk[N+1-d] + 1, N))
end
