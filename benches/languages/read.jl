# Prints the median seconds of a whole-array read into a new array: read.jl LOCATION ARRAY ROUNDS
using Zarrweave

function median_read(array, rounds)
    seconds = map(1:rounds) do _
        GC.gc()  # as elsewhere, freeing the last round's values is not timed
        @elapsed Array(array)
    end
    sort(seconds)[rounds÷2+1]
end

println(median_read(Zarrweave.open(ARGS[1])[ARGS[2]], parse(Int, ARGS[3])))
