# Display. It reads no values, and escapes what came from a file.

function Base.summary(io::IO, a::ZWArray{T,N}) where {T,N}
    print(io, N == 0 ? "0-dimensional" : N == 1 ? "$(length(a))-element" : join(size(a), '×'), " ZWArray{$T, $N}")
    names = dimnames(a)
    all(isempty, names) || print(io, " (", join(map(escape_string, names), ", "), ")")
end

Base.summary(io::IO, group::ZWGroup) = print(io, "ZWGroup with ", length(group), " members")

Base.show(io::IO, x::Lazy) = summary(io, x)
Base.show(io::IO, ::MIME"text/plain", x::Union{Reshaped,Picked}) = summary(io, x)
Base.show(io::IO, x::ZWGroup) = summary(io, x)

function showattributes(io::IO, x::Node)
    for (name, value) in sort!(collect(attributes(x)); by=first)
        print(io, "\n  :", escape_string(name), " = ")
        show(IOContext(io, :limit => true), value)
    end
end

function Base.show(io::IO, ::MIME"text/plain", a::ZWArray)
    summary(io, a)
    showattributes(io, a)
end

function Base.show(io::IO, ::MIME"text/plain", group::ZWGroup)
    summary(io, group)
    names = keys(group)
    room = get(io, :limit, false) ? max(displaysize(io)[1] - 4, 10) : length(names)
    for name in first(names, room)
        print(io, "\n  ", escape_string(name), ": ")
        try
            summary(io, group[name])
        catch e
            e isa ZarrweaveError ? showerror(io, e) : rethrow()
        end
    end
    length(names) > room && print(io, "\n  ⋮")
    showattributes(io, group)
end
