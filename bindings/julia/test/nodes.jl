function month(values, scale; units="K", options...)
    attributes = (; _ARRAY_DIMENSIONS=("time", "x"), scale_factor=scale, units)
    references(values, "<i2"; fill=-1, attributes, options...)
end

january = month(Int16[1 3; 2 -1], 0.5; chunks=(2, 1))
february = month(Int16[1 3 5; 2 4 6], 2.0; chunks=(1, 2), absent=[(2, 2)])

@testset "groups and attributes" begin
    given = (title="é\e[2J", version=2^62 + 1, range=[0.5, 2.0], flag=true, names=["a", "b"], nested=(a=1,))
    root = Zarrweave.open(saved(group(temp=january, inner=group(temp=february); attributes=given)))
    @test sort(keys(root)) == ["inner", "temp"]
    @test Dict(root)["inner"] isa ZWGroup
    @test size(root["inner/temp"]) == size(root[:inner]["temp"]) == (2, 3)
    @test haskey(root, "temp") && !haskey(root, "nothing")
    @test_throws KeyError root["nothing"]
    @test dimnames(root["temp"]) == ("x", "time")

    found = attributes(root)
    @test all(found[string(name)] == given[name] for name in keys(given) if name != :nested)
    @test replace(found["nested"], " " => "") == """{"a":1}"""

    shown = repr("text/plain", root)
    @test occursin("temp: 2×2 ZWArray{Float64, 2} (x, time)", shown)
    @test !occursin('\e', shown)
end

@testset "unpacking" begin
    a = Zarrweave.open(saved(january))
    @test isequal(a[:, :], [0.5 1.5; 1 NaN])
    @test isequal(view(a, 2, :)[:], [1, NaN])
    @test same(stored(a)[:, :], Int16[1 3; 2 -1])
    @test Zarrweave.open(saved(january); unpack=false) == stored(a)
    @test !haskey(attributes(a), "scale_factor")
    @test attributes(stored(a))["scale_factor"] == 0.5
end

@testset "concatenation" begin
    a, b = Zarrweave.open(saved(january)), Zarrweave.open(saved(february))
    expected = [0.5 1.5 2 6 10; 1 NaN 4 8 NaN]
    for joined in (concat([a, b]; dims=2), concat((a, b); dims="time"), cat(a, b; dims=2))
        @test joined isa ZWArray && isequal(joined, expected)
        @test locate(joined, 3) == (part=2, index=1)
        @test isequal(parts(joined)[2], b)
        @test manifest(joined) === nothing
    end
    @test isequal(stack([a, a]), stack([a[:, :], a[:, :]]))
    @test isequal(stack([a, a]; dims=1), stack([a[:, :], a[:, :]]; dims=1))
    @test dimnames(stack([a, a]; name="member")) == ("x", "time", "member")
    @test size(cat(a, a; dims=3)) == (2, 2, 2)

    groups = [Zarrweave.open(saved(group(temp=refs))) for refs in (january, february)]
    path = joinpath(FOLDER, "joined.zw")
    Zarrweave.save(path, concat(groups; dims=:time))
    @test isequal(Zarrweave.open(path)["temp"], expected)
    @test failure(() -> Zarrweave.save(path, groups[1])) == :exists
    Zarrweave.save(path, groups[1]; overwrite=true)
    @test size(Zarrweave.open(path)["temp"]) == (2, 2)

    celsius = Zarrweave.open(saved(month(Int16[1 3; 2 4], 0.5; units="degC")))
    @test failure(() -> concat([a, celsius]; dims=2)) == :concat
    @test_throws ZarrweaveError concat([]; dims=1)
    @test_throws ArgumentError concat([a, b]; dims=0)
    @test_throws ArgumentError concat([a, stored(b)]; dims=2)
    @test_throws BoundsError locate(a, 0)
end

@testset "manifests" begin
    file = february["0.0"][1]
    a = Zarrweave.open(saved(merge(february, Dict("0.1" => "base64:AgAEAA==", "0.0" => (file,)))))
    m = manifest(a)
    @test size(m) == (2, 2)
    @test chunkof(a, 1, 3) == CartesianIndex(1, 2)
    @test m[1, 2] == Zarrweave.Reference(february["1.0"]...)
    @test m[1, 1].length === nothing
    @test m[2, 1] == [2, 0, 4, 0]
    @test m[2, 2] === missing
    @test_throws BoundsError m[3, 1]
    @test sources(a) == [file]
end

@testset "failures" begin
    @test failure(() -> Zarrweave.open(joinpath(FOLDER, "absent.json"))) == :not_found
    @test failure(() -> Zarrweave.open(saved(january); thread=1)) == :argument
    @test failure(() -> Zarrweave.open("\xff.json")) == :argument
    @test_throws ArgumentError Zarrweave.open("a\0b")

    elsewhere = joinpath(mktempdir(), "references.json")
    cp(saved(january), elsewhere)
    @test failure(() -> Zarrweave.open(elsewhere)[1]) == :access
    @test Zarrweave.open(elsewhere; allow=[FOLDER], threads=1, timeout=2.5)[1] == 0.5

    refs = references([1, 2], "<i8")
    a = Zarrweave.open(saved(refs))
    rm(refs["0"][1])
    @test failure(() -> a[1]) == :source
    @test repr("text/plain", a) == "2-element ZWArray{Int64, 1}"
    @test startswith(repr("text/plain", view(a, [1 2])), "1×2 view")
end

@testset "handles outlive what they came from" begin
    a = deepcopy(view(Zarrweave.open(saved(group(temp=january)))["temp"], 1, :))
    GC.gc()
    @test all(==([0.5, 1.5]), fetch.([Threads.@spawn(collect(a)) for _ in 1:8]))
end
