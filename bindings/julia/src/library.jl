# Loads the C library, and turns its statuses, handles and lists into Julia's.

const ABI_VERSION = 1
const MAX_DIMS = 32
const SONAME = Sys.isapple() ? "libzarrweave.$ABI_VERSION.dylib" : "libzarrweave.so.$ABI_VERSION"

library::String = SONAME

function __init__()
    global library = get(ENV, "ZARRWEAVE_LIBRARY", SONAME)
    try
        Libdl.dlopen(library)
    catch cause
        error("""
            Zarrweave needs its C library. Run `make install PREFIX=...` in zarrweave's sources, then set \
            ZARRWEAVE_LIBRARY to PREFIX/lib/$SONAME or put that folder on the loader's path.
            $(sprint(showerror, cause))""")
    end
    found = @ccall library.zw_abi_version()::UInt32
    found == ABI_VERSION || error("$library has ABI version $found, but this package needs $ABI_VERSION")
end

# In the order of zw_status.
const ERROR_KINDS = (
    :format, :access, :source, :stale, :chunk, :concat, :limit, :index, :key, :not_found, :exists, :write,
    :argument, :cancelled, :panic,
)

"""
    ZarrweaveError

A failure in the library. `message` names the cause and the place, and `kind` is one of $ERROR_KINDS.
"""
struct ZarrweaveError <: Exception
    kind::Symbol
    message::String
end

Base.showerror(io::IO, e::ZarrweaveError) = print(io, "ZarrweaveError: ", e.message)

@noinline function fail(status, err)
    message = unsafe_string(@ccall library.zw_error_message(err::Ptr{Cvoid})::Cstring)
    @ccall library.zw_error_free(err::Ptr{Cvoid})::Cvoid
    kind = get(ERROR_KINDS, status, :unknown)
    throw(kind == :cancelled ? InterruptException() : ZarrweaveError(kind, message))
end

"Calls `f(arguments..., err)` as `@ccall` does, and throws if it fails."
macro check(call)
    f, arguments... = call.args
    status = :(@ccall library.$f($(arguments...), err::Ref{Ptr{Cvoid}})::Cint)
    esc(:(let err = Ref(C_NULL), status = Cint(0)
        status = $status
        status == 0 || fail(status, err[])
        nothing
    end))
end

"Calls `f(arguments..., out, err)`, and gives what it stored in `out` as a `Handle` that `free` releases."
macro make(free, call)
    esc(:(let out = Ref(C_NULL)
        @check $(Expr(:call, call.args..., :(out::Ref{Ptr{Cvoid}})))
        Handle(out[], pointer -> @ccall library.$free(pointer::Ptr{Cvoid})::Cvoid)
    end))
end

"Calls `f(arguments..., shape, capacity, ndim, err)`, and gives the shape in Julia's order."
macro shape(call)
    outputs = :(lengths::Ptr{Int64}, MAX_DIMS::Csize_t, rank::Ref{Csize_t}).args
    esc(:(let lengths = Vector{Int64}(undef, MAX_DIMS), rank = Ref{Csize_t}(0)
        @check $(Expr(:call, call.args..., outputs...))
        Tuple(reverse!(resize!(lengths, rank[])))
    end))
end

"Owns something that the library made."
mutable struct Handle
    pointer::Ptr{Cvoid}

    Handle(pointer, free) = finalizer(new(pointer)) do handle
        free(handle.pointer)
        handle.pointer = C_NULL
    end
end

Base.unsafe_convert(::Type{Ptr{Cvoid}}, handle::Handle) = handle.pointer

# A copy of the pointer would outlive its owner.
Base.deepcopy_internal(handle::Handle, ::IdDict) = handle

"Gives `f` the C struct that `handle` points to, and releases it afterwards."
function consume(f, ::Type{T}, handle::Handle) where {T}
    try
        f(unsafe_load(Ptr{T}(handle.pointer)))
    finally
        finalize(handle)
    end
end

struct CBuffer
    data::Ptr{UInt8}
    len::Csize_t
end

struct CStrings
    count::Csize_t
    data::Ptr{UInt8}
    offsets::Ptr{UInt64}
end

text(handle::Handle) = consume(buffer -> unsafe_string(buffer.data, buffer.len), CBuffer, handle)

strings(handle::Handle) = consume(CStrings, handle) do list
    offset(i) = unsafe_load(list.offsets, i)
    String[unsafe_string(list.data + offset(i), offset(i + 1) - offset(i) - 1) for i in 1:list.count]
end

# Options travel as JSON.
json(value::Union{Integer,AbstractFloat}) = string(value isa Integer ? value : Float64(value))
json(::Nothing) = "null"
json(items::Union{AbstractVector,Tuple}) = "[" * join(map(json, items), ",") * "]"
json(pair::Pair) = json((; Symbol(pair.first) => pair.second))
json(members::Union{AbstractDict,NamedTuple}) =
    "{" * join((json(string(name)) * ":" * json(value) for (name, value) in pairs(members)), ",") * "}"
json(value::AbstractString) =
    '"' * replace(value, r"[\x00-\x1f\"\\]" => c -> "\\u" * string(codepoint(c[1]); base=16, pad=4)) * '"'

struct CProgress
    callback::Ptr{Cvoid}
    context::Ptr{Cvoid}
    interval_ms::UInt32
end

function uninterrupted(::Ptr{Cvoid}, ::UInt64, ::UInt64)
    try
        reenable_sigint(() -> true)
    catch
        false
    end
end

"Runs `read(progress)`. Ctrl-C is held back while the library is on the stack, and cancels it through the callback."
function interruptibly(read)
    callback = @cfunction(uninterrupted, Bool, (Ptr{Cvoid}, UInt64, UInt64))
    disable_sigint(() -> read(CProgress(callback, C_NULL, 100)))
end
