# The Julia driver. run.py describes the arguments and the protocol.
using Zarrweave

slice(start, count, step) =
    count == 1 ? start + 1 : step == 1 ? (start+1:start+count) : range(start + 1; length=count, step)

function keysof(operation, array, numbers)
    n = ndims(array)
    operation == "rows" && return [(fill(:, n - 1)..., numbers .+ 1)]
    operation == "points" && return [(CartesianIndex.(reverse(eachcol(reshape(numbers .+ 1, :, n)))...),)]
    operation == "mask" && return [(setindex!(falses(size(array)), trues(length(numbers)), numbers .+ 1),)]
    [Tuple(slice(key[:, axis]...) for axis in n:-1:1) for key in eachslice(reshape(numbers, 3, n, :); dims=3)]
end

readall(array, keys) = [array[key...] for key in keys]

function readall(array, keys, threads)
    threads == 1 && return readall(array, keys)
    shares = Iterators.partition(keys, cld(length(keys), threads))
    reduce(vcat, fetch.([Threads.@spawn readall(array, share) for share in shares]))
end

store(file, values) = write(file, values)
store(file, records::Array{<:Tuple}) = write(file, reinterpret(UInt8, vec(records)))
store(file, text::String) = write(file, text, 0x00)
store(file, items::Array{<:Union{String,Array}}) = foreach(item -> store(file, item), items)

function timed(perform, dump)
    seconds = @elapsed results = perform()
    isempty(dump) || open(file -> foreach(values -> store(file, values), results), dump, "w")
    seconds
end

function serve(operation, location, name, argument, threads)
    opened() = Zarrweave.open(location; unpack=false)
    root, count = opened(), parse(Int, threads)
    array = root[name]
    keys = operation == "save" ? [] : keysof(operation, array, collect(reinterpret(Int, read(argument))))
    perform() =
        operation == "save" ? (Zarrweave.save(argument, root; overwrite=true); []) :
        readall(operation == "open" ? opened()[name] : array, keys, count)
    for dump in eachline()
        seconds = timed(perform, dump)
        GC.gc(false)
        println(seconds)
        flush(stdout)
    end
end

isempty(ARGS) || serve(ARGS...)
