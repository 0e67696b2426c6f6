# The Julia type of each data type.

# In the order of zw_dtype, from ZW_BOOL to ZW_TIMEDELTA.
const PLAIN_TYPES = (
    Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64, Float16, Float32, Float64, ComplexF32,
    ComplexF64, Int64, Int64,
)
const FIXED_BYTES, FIXED_STRING, STRING = 16, 17, 19

"Tuples lie side by side in an array, but the compiler is slow on long ones."
const LONGEST_TUPLE = 256

struct ElementType
    code::Cint
    size::Csize_t  # 0 for text and bytes of any length
end

function ElementType(node::Handle)
    code, size = Ref{Cint}(0), Ref{Csize_t}(0)
    @check zw_array_dtype(node::Ptr{Cvoid}, code::Ref{Cint}, size::Ref{Csize_t})
    ElementType(code[], size[])
end

function juliatype(element::ElementType)
    element.code < length(PLAIN_TYPES) && return PLAIN_TYPES[element.code+1]
    element.code in (FIXED_BYTES, FIXED_STRING, STRING) && return String
    0 < element.size <= LONGEST_TUPLE ? NTuple{Int(element.size),UInt8} : Vector{UInt8}
end
