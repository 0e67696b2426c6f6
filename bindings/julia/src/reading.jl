# Reading values. Base's generic code would read one element at a time, so each common way in is given one read.

"Iteration and whole-array reductions hold about this many elements at a time."
const SLAB_LENGTH = 2^25

function readbytes!(out::Ptr{Cvoid}, len::Int, node::Handle, picked::Handle)
    interruptibly() do progress
        @check zw_array_read_selection(
            node::Ptr{Cvoid}, picked::Ptr{Cvoid}, out::Ptr{Cvoid}, len::Csize_t, progress::Ref{CProgress},
        )
    end
end

function readstrings(node::Handle, picked::Handle)
    GC.@preserve picked interruptibly() do progress
        strings(@make zw_strings_free zw_array_read_strings(
            node::Ptr{Cvoid}, picked.pointer::Ref{Ptr{Cvoid}}, 1::Csize_t, progress::Ref{CProgress},
        ))
    end
end

"Releases `picked`, which for points is large, without waiting for a collection."
function readpicked!(out::Array{T}, a::ZWArray{T}, node::Handle, picked::Handle) where {T}
    if isbitstype(T)
        GC.@preserve out readbytes!(Ptr{Cvoid}(pointer(out)), sizeof(out), node, picked)
    elseif T == String || a.element.size == 0
        map!(T, out, readstrings(node, picked))
    else
        bytes = Matrix{UInt8}(undef, a.element.size, length(out))
        GC.@preserve bytes readbytes!(Ptr{Cvoid}(pointer(bytes)), sizeof(bytes), node, picked)
        map!(T, out, eachcol(bytes))
    end
    finalize(picked)
    out
end

function readbox!(out::Array, node::Handle, start::NTuple{N,Int}, count::NTuple{N,Int}, step::NTuple{N,Int}) where {N}
    interruptibly() do progress
        @check zw_array_read_watched(
            node::Ptr{Cvoid}, start::Ref{NTuple{N,Int}}, count::Ref{NTuple{N,Int}}, step::Ref{NTuple{N,Int}},
            N::Csize_t, out::Ptr{Cvoid}, sizeof(out)::Csize_t, progress::Ref{CProgress},
        )
    end
    out
end

# Numbers picked by integers and ranges need no selection object, which would cost a small read as much again.
function readinto!(out::Array{T}, a::ZWArray{T,N}, indices::Tuple) where {T,N}
    isempty(out) && return out
    if isbitstype(T) && indices isa NTuple{N,Union{Integer,OrdinalRange}}
        each(f) = reverse(map(index -> Int(f(index)), indices))
        return readbox!(out, a.node, each(first) .- 1, each(length), each(i -> i isa Integer ? 1 : step(i)))
    end
    source, covering = conform(a, Any[indices...])
    readpicked!(out, a, source.node::Handle, selection(collect(Int, size(source))::Vector{Int}, covering))
end

function resolve(a::ZWArray, I)
    indices = to_indices(a, I)
    checkbounds(a, indices...)
    map(listed, indices)
end

outputsize(::Tuple{}) = ()
outputsize(indices::Tuple) = (size(first(indices))..., outputsize(Base.tail(indices))...)

function Base.getindex(a::ZWArray{T}, I...) where {T}
    indices = resolve(a, I)
    out = readinto!(Array{T}(undef, outputsize(indices)), a, indices)
    indices isa Tuple{Vararg{Integer}} ? out[] : out
end

# A mask goes to the library as it is, unless it picks so little that its positions take less room.
function Base.getindex(a::ZWArray{T,N}, mask::AbstractArray{Bool,N}) where {T,N}
    checkbounds(a, mask)
    mask isa Lazy && return a[collect(mask)]
    picked = count(mask)
    mask isa BitArray && 8N * picked < length(mask) && return a[findall(mask)]
    readpicked!(Vector{T}(undef, picked), a, a.node, selection(convert(Array{Bool}, mask)))
end

"""
    read!(a::ZWArray, out::Array, indices...)

Reads `a[indices...]`, or all of `a`, into `out`, which has that size and element type.
"""
function Base.read!(a::ZWArray{T}, out::Array{T}, I...) where {T}
    indices = isempty(I) ? axes(a) : resolve(a, I)
    needed = outputsize(indices)
    size(out) == needed || throw(DimensionMismatch("the selection has size $needed, but `out` has $(size(out))"))
    readinto!(out, a, indices)
end

# A slice is a ZWArray again, which can be joined. Points and reshaping indices give Base's SubArray.
function Base.view(a::ZWArray{T,N}, I...) where {T,N}
    indices = resolve(a, I)
    indices isa NTuple{N,AxisIndex} ? lazily(a, Any[indices...]) : invoke(view, Tuple{AbstractArray,Vararg}, a, I...)
end

const Reshaped = Base.ReshapedArray{<:Any,<:Any,<:ZWArray}
const Picked = SubArray{<:Any,<:Any,<:Union{ZWArray,Reshaped}}
const Lazy = Union{ZWArray,Reshaped,Picked}

Base.collect(a::ZWArray{T}) where {T} = read!(a, Array{T}(undef, size(a)))
Base.collect(r::Reshaped) = reshape(collect(parent(r)), size(r))

function Base.collect(v::Picked)
    whole, indices, out = parent(v), parentindices(v), Array{eltype(v)}(undef, size(v))
    whole isa ZWArray ? read!(whole, out, indices...) : read!(parent(whole), out, LinearIndices(whole)[indices...])
end

Base.Array{T,N}(a::ZWArray{<:Any,N}) where {T,N} = convert(Array{T,N}, collect(a))
Base.copy(a::ZWArray) = collect(a)
Base.copy(v::Picked) = collect(v)
Base.copyto!(out::Array, a::Lazy) = copyto!(out, collect(a))
Base.Broadcast.broadcastable(a::Lazy) = collect(a)

for f in (:cumsum, :findall, :findmax, :findmin, :permutedims, :reverse, :sort, :vec)
    @eval Base.$f(a::ZWArray; options...) = $f(collect(a); options...)
end
for f in (:findall, :findmax, :findmin, :mapslices)
    @eval Base.$f(each::Function, a::ZWArray; options...) = $f(each, collect(a); options...)
end
Base.findall(test::Base.Fix2{typeof(in)}, a::ZWArray) = findall(test, collect(a))
Base.replace(a::ZWArray, pairs::Pair...; options...) = replace(collect(a), pairs...; options...)
Base.permutedims(a::ZWArray, order) = permutedims(collect(a), order)

"The ranges of the last dimension that cut an array into slabs."
function slabs(a::Lazy)
    n = size(a, max(ndims(a), 1))
    thickness = isempty(a) ? 1 : max(1, SLAB_LENGTH ÷ (length(a) ÷ n))
    [start:min(start + thickness - 1, n) for start in 1:thickness:n]
end

readslab(a::Lazy, range) = vec(collect(length(a) <= SLAB_LENGTH ? a : selectdim(a, ndims(a), range)))

Base.iterate(a::Lazy) = isempty(a) ? nothing : iterate(a, (eltype(a)[], 1, slabs(a), 1))

@inline function Base.iterate(a::Lazy, (values, i, ranges, next)::Tuple{Vector,Int,Vector,Int})
    if i > length(values)
        next > length(ranges) && return nothing
        values, i, next = readslab(a, ranges[next])::typeof(values), 1, next + 1
    end
    values[i], (values, i + 1, ranges, next)
end

function Base.mapreduce(f, op, a::Lazy; dims=:, options...)
    dims isa Colon && !isempty(a) || return mapreduce(f, op, collect(a); dims, options...)
    isempty(options) || return mapfoldl(f, op, a; options...)
    mapfoldl(range -> mapreduce(f, op, readslab(a, range)), op, slabs(a))
end
