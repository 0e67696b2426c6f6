# Arrays and groups: opening, metadata and saving.

"""
    ZWArray{T,N} <: AbstractArray{T,N}

A read-only array whose values stay in their files until they are asked for. Indexing it reads just the selection.
"""
struct ZWArray{T,N} <: AbstractArray{T,N}
    node::Handle    # what reads use
    stored::Handle  # the same array before unpacking
    size::NTuple{N,Int}
    element::ElementType
end

"""
    ZWGroup <: AbstractDict

Arrays and groups by name. A key may be a path, such as `"surface/temp"`.
"""
struct ZWGroup <: AbstractDict{String,Any}
    stored::Handle
    unpack::Bool
end

const Node = Union{ZWArray,ZWGroup}

unpacks(a::ZWArray) = a.node !== a.stored
unpacks(group::ZWGroup) = group.unpack

function wrap(stored::Handle, unpack::Bool)
    (@ccall library.zw_node_is_array(stored::Ptr{Cvoid})::Bool) || return ZWGroup(stored, unpack)
    node = unpack ? (@make zw_node_free zw_array_unpacked(stored::Ptr{Cvoid})) : stored
    size, element = (@shape zw_array_shape(node::Ptr{Cvoid})), ElementType(node)
    ZWArray{juliatype(element),length(size)}(node, stored, size, element)
end

"""
    Zarrweave.open(location; unpack=true, options...)

Opens a `.zw` index, Kerchunk references or a Zarr folder, by path or URL, as a `ZWGroup` or a `ZWArray`.

With `unpack`, `scale_factor` and `add_offset` are applied, and values that mean "no data" become `NaN`.
The options are `allow`, `remap`, `threads`, `verify`, `mmap`, `timeout` and `retries`.
"""
function open(location::AbstractString; unpack::Bool=true, options...)
    wrap((@make zw_node_free zw_open(location::Cstring, json(options)::Cstring)), unpack)
end

"""
    Zarrweave.save(location, x; overwrite=false, relative=nothing)

Saves the references of an array or group, as the name's ending says: `.zw`, `.json`, `.json.gz`, `.json.zst` or `.parq`.
"""
function save(location::AbstractString, x::Node; options...)
    @check zw_node_save(x.stored::Ptr{Cvoid}, location::Cstring, json(options)::Cstring)
end

"The same array or group with its values as they are stored: not unpacked, and not masked."
stored(x::Node) = wrap(x.stored, false)

"The distinct files and URLs that an array or group refers to."
sources(x::Node) = strings(@make zw_strings_free zw_node_sources(x.stored::Ptr{Cvoid}))

"The attributes, as a `Dict`. Those that unpacking has applied are only in `attributes(stored(x))`."
function attributes(x::Node)
    node = x isa ZWArray ? x.node : x.stored
    function value(name)
        values = Array(wrap((@make zw_node_free zw_node_attribute(node::Ptr{Cvoid}, name::Cstring)), false))
        ndims(values) == 0 ? values[] : values
    end
    names = strings(@make zw_strings_free zw_node_attribute_names(node::Ptr{Cvoid}))
    Dict{String,Any}(name => value(name) for name in names)
end

"The name of each dimension, in Julia's order; empty where there is none."
dimnames(a::ZWArray) = Tuple(reverse!(strings(@make zw_strings_free zw_array_dims(a.node::Ptr{Cvoid}))))

"The library's name for the type of the values. For times, which are read as `Int64`, it gives the tick."
dtype(a::ZWArray) = text(@make zw_buffer_free zw_array_dtype_name(a.node::Ptr{Cvoid}))

Base.size(a::ZWArray) = a.size

Base.keys(group::ZWGroup) = strings(@make zw_strings_free zw_group_names(group.stored::Ptr{Cvoid}))
Base.length(group::ZWGroup) = length(keys(group))

function Base.iterate(group::ZWGroup, (names, i)=(keys(group), 1))
    i > length(names) ? nothing : (names[i] => group[names[i]], (names, i + 1))
end

function child(group::ZWGroup, path::Union{AbstractString,Symbol})
    try
        @make zw_node_free zw_node_child(group.stored::Ptr{Cvoid}, path::Cstring)
    catch e
        e isa ZarrweaveError && e.kind == :key ? nothing : rethrow()
    end
end

Base.haskey(group::ZWGroup, path) = child(group, path) !== nothing

function Base.get(group::ZWGroup, path, default)
    node = child(group, path)
    node === nothing ? default : wrap(node, group.unpack)
end
