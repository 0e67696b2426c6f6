# Lazy concatenation, and its index.

const Name = Union{AbstractString,Symbol}

"Counts Julia's dimension `d` from the end of C's axes, which needs no rank."
caxis(d::Integer) = d >= 1 ? -Int64(d) : throw(ArgumentError("dims must be at least 1, not $d"))

# Parts are joined as stored, so that each value is converted once.
function joined(join, parts)
    nodes = collect(Node, parts)
    allequal(map(unpacks, nodes)) || throw(ArgumentError("some parts are unpacked and some are stored"))
    wrap(GC.@preserve(nodes, join([node.stored.pointer for node in nodes])), any(unpacks, nodes))
end

"""
    concat(parts; dims, tolerance=0)

Joins arrays, or groups, without reading them. `dims` is the number or the name of a dimension; groups need a name.

Parts may differ in length, chunks, codecs, type, packing and time units. The other coordinates of groups
may differ by `tolerance`.
"""
function concat(parts; dims::Union{Integer,Name}, tolerance::Real=0)
    axis, name = dims isa Integer ? (caxis(dims), C_NULL) : (0, dims)
    joined(parts) do nodes
        @make zw_node_free zw_concat(
            nodes::Ptr{Ptr{Cvoid}}, length(nodes)::Csize_t, axis::Int64, name::Cstring, tolerance::Cdouble,
        )
    end
end

"""
    stack(parts; dims, name, tolerance=0)

Joins a vector of `ZWArray`s or `ZWGroup`s along a new dimension, by default the last, without reading them.
"""
function Base.stack(parts::AbstractVector{<:Node}; dims=:, name::Union{Name,Nothing}=nothing, tolerance::Real=0)
    axis, label = dims isa Colon ? 0 : caxis(dims), something(name, C_NULL)
    joined(parts) do nodes
        @make zw_node_free zw_stack(
            nodes::Ptr{Ptr{Cvoid}}, length(nodes)::Csize_t, axis::Int64, label::Cstring, tolerance::Cdouble,
        )
    end
end

function Base.cat(a::ZWArray, rest::ZWArray...; dims)
    dims == ndims(a) + 1 ? stack(ZWArray[a, rest...]) : concat((a, rest...); dims)
end

"The parts of a concatenation. Like neighbours became one part when joined, and any other array is its own only part."
function parts(a::ZWArray)
    count = Ref{Csize_t}(0)
    @check zw_array_part_count(a.stored::Ptr{Cvoid}, count::Ref{Csize_t})
    [wrap((@make zw_node_free zw_array_part(a.stored::Ptr{Cvoid}, (n - 1)::Csize_t)), unpacks(a)) for n in 1:count[]]
end

"The number among `parts(a)` of the part that holds index `i` of the joined dimension, and the index within it."
function locate(a::ZWArray, i::Integer)
    i >= 1 || throw(BoundsError(a, i))
    part, within = Ref{Csize_t}(0), Ref{UInt64}(0)
    @check zw_array_locate(a.stored::Ptr{Cvoid}, (i - 1)::Int64, part::Ref{Csize_t}, within::Ref{UInt64})
    (part=Int(part[]) + 1, index=Int(within[]) + 1)
end
