# What takes a process of its own to see.

julia(code) = `$(Base.julia_cmd()) --startup-file=no --project=$(Base.active_project()) -e $code`

@testset "an absent library is explained" begin
    errors = IOBuffer()
    command = addenv(julia("using Zarrweave"), "ZARRWEAVE_LIBRARY" => joinpath(FOLDER, "absent.so"))
    @test !success(pipeline(command; stderr=errors))
    @test occursin("set ZARRWEAVE_LIBRARY", String(take!(errors)))
end

@testset "Ctrl-C cancels a read" begin
    # One element from each of many compressed chunks: minutes of work for a small result.
    chunk, count = tempname(FOLDER), 100_000
    run(pipeline(`gzip`; stdin=IOBuffer(zeros(UInt8, 2^24)), stdout=chunk))
    refs = Dict{String,Any}("$i.0" => (chunk,) for i in 0:count-1)
    refs[".zarray"] = (zarr_format=2, shape=(count, 2^24), chunks=(1, 2^24), dtype="|u1", compressor=(id="gzip",))
    code = """
        using Zarrweave
        Base.exit_on_sigint(false)
        a = Zarrweave.open($(repr(saved(refs))))
        a[end, 1:2]
        try
            run(`sh -c "sleep 1; kill -INT \$(getpid())"`; wait=false)
            a[end, 1:end]
        catch e
            print(typeof(e), " ", any(frame -> frame.func == :fail, stacktrace(catch_backtrace())), " ", a[1, 1])
        end
        """
    @test read(julia(code), String) == "InterruptException true 0"
end
