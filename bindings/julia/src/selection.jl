# Turns Julia's indices into one selection of the library.
#
# Reversing the axes makes column-major order the same as C order, so values are never rearranged.

const INDEX_AT, INDEX_SLICE, INDEX_NEW_AXIS, INDEX_ARRAY, INDEX_MASK = 0, 1, 3, 4, 5
const INDEXING_NUMPY, INDEXING_OUTER = 0, 1
const OMITTED = -typemax(Int64)

struct CIndex
    kind::UInt32
    start::Int64
    stop::Int64
    step::Int64
    values::Ptr{Cvoid}
    shape::Ptr{Int64}
    ndim::Csize_t
end

CIndex(kind, start=0, stop=0, step=0) = CIndex(kind, start, stop, step, C_NULL, C_NULL, 0)
CIndex(i::Integer, ::Vector) = CIndex(INDEX_AT, i - 1)

function CIndex(range::OrdinalRange, ::Vector)
    isempty(range) && return CIndex(INDEX_SLICE, 0, 0, 1)
    stop = last(range) - 1 + sign(step(range))
    CIndex(INDEX_SLICE, first(range) - 1, stop < 0 ? OMITTED : stop, step(range))
end

"A list of positions, with the shape that it has when it is broadcast against others."
struct Positions
    values::Vector{Int}
    shape::Vector{Int}
end

CIndex(list::AbstractVector, roots::Vector) = CIndex(Positions(coordinates(list, 1), [length(list)]), roots)

"The result points into vectors that are added to `roots`."
function CIndex(positions::Positions, roots::Vector)
    values, shape = positions.values .- 1, reverse(positions.shape)
    push!(roots, values, shape)
    CIndex(INDEX_ARRAY, 0, 0, 0, pointer(values), pointer(shape), length(shape))
end

# Indices are held in untyped vectors from here on, so that a new mix of them costs no compilation.

"A selection from one item for each axis, in Julia's order."
function selection(size::Vector{Int}, items::Vector{Any}, indexing::Int)
    roots = Vector{Int64}[]
    indices = reverse!(CIndex[item isa CIndex ? item : CIndex(item, roots) for item in items])
    GC.@preserve roots @make zw_selection_free zw_selection_new(
        reverse(size)::Ptr{Int64}, length(size)::Csize_t, indices::Ptr{CIndex}, length(indices)::Csize_t,
        indexing::UInt32,
    )
end

function selection(mask::Array{Bool})
    lengths = collect(Int, size(mask))
    shape = reverse(lengths)
    GC.@preserve mask shape begin
        index = CIndex(INDEX_MASK, 0, 0, 0, pointer(mask), pointer(shape), ndims(mask))
        selection(lengths, Any[index], INDEXING_NUMPY)
    end
end

"An index that picks along one axis, and gives at most one."
const AxisIndex = Union{Integer,AbstractVector{<:Integer}}

"Spells masks out as the positions that they pick."
listed(index) = index isa Base.LogicalIndex ? collect(index) : index

"The number of axes that an index picks along."
width(index) = eltype(index) <: CartesianIndex ? length(eltype(index)) : 1

coordinates(index, k::Int) = vec(Int[i[k] for i in index])

"""
The selection of `indices`, which are in bounds and cover every axis. It has their elements in
column-major order, though not always their shape.
"""
function selection(size::Vector{Int}, indices::Vector{Any})
    flat = Any[index isa AbstractArray ? vec(index) : index for index in indices]
    all(index -> index isa AxisIndex, flat) && return selection(size, flat, INDEXING_OUTER)

    # Points need NumPy's indexing. There, neighbouring lists that are broadcast together keep their place.
    islist(index) = !(index isa Union{Integer,OrdinalRange})
    lists = findfirst(islist, flat):findlast(islist, flat)
    items = []
    for (n, index) in enumerate(flat)
        if n in lists
            shape = Int[other == n ? length(index) : 1 for other in lists]
            for k in 1:width(index)
                push!(items, Positions(coordinates(index, k), shape))
            end
        else
            push!(items, index isa Integer ? (index:index) : index)
        end
    end
    selection(size, items, INDEXING_NUMPY)
end

function lazily(@nospecialize(a::ZWArray), items::Vector{Any})
    picked = selection(collect(Int, size(a)), items, INDEXING_OUTER)
    wrap((@make zw_node_free zw_array_view(a.stored::Ptr{Cvoid}, picked::Ptr{Cvoid})), unpacks(a))
end

frompositions(size::Dims, index) = CartesianIndices(size)[coordinates(index, 1)]

"Applies Julia's rules for too few and too many indices, and gives an array with one axis for each."
function conform(@nospecialize(a::ZWArray), indices::Vector{Any})
    extra = (sum(width, indices; init=0) - ndims(a))::Int
    extra == 0 && return a, indices
    extra > 0 && return lazily(a, Any[axes(a)..., fill(CIndex(INDEX_NEW_AXIS), extra)...]), indices
    extra == 1 - ndims(a) || return a, Any[indices..., fill(1, -extra)...]
    length(indices) == 1 && indices[1] == 1:length(a) && return a, Any[axes(a)...]
    a, Any[width(index) == 0 ? index : frompositions(size(a), index) for index in indices]
end

precompile(selection, (Vector{Int}, Vector{Any}))
precompile(conform, (ZWArray, Vector{Any}))
