# Every way of reading is compared with the same expression on an ordinary Array.

dense = reshape(Int32.(1:210), 5, 6, 7)
cube = lazy(dense, "<i4"; chunks=(2, 4, 3))

same(a, b) = typeof(a) == typeof(b) && isequal(a, b)

@testset "each kind of index" begin
    rng = Xoshiro(1)
    points = [CartesianIndex(5, 1), CartesianIndex(2, 6), CartesianIndex(2, 6)]
    for I in [
        (2, 3, 4), (:, :, :), (5:-2:1, 2, 7:-1:1), (1:0, :, 2), ([3, 1, 3], 2:3, [7, 1]), (Int[], 1, 1),
        (isodd.(1:5), :, 0x02), ([1 2; 5 4], 3, 1:2), (fill(2), 1, 1), (CartesianIndex(1, 2, 3),),
        (CartesianIndex(1, 2), :), (CartesianIndices((2:3, 1:2:5, 4:4)),), (dense .% 3 .== 0,), (falses(5, 6, 7),),
        (points, :), (points, 3), (points, [7, 2]), (2, points), ([4, 1], points), (rand(rng, Bool, 5, 6), 2:3),
        (:, findall(rand(rng, Bool, 6, 7))), ([2, 1], 2:3, CartesianIndex.([3, 1])), (17,), (:,), (200:-7:3,), ([9 1; 4 210],),
        (isodd.(1:210),), (1, 2, 3, 1), (:, 2, 3, 1:1, :), (1, :, 3, [1, 1]), (:, [CartesianIndex()], 2, :),
        (Array(dense .> 9),), (fill(false, 5, 6, 7),), (dense .== 77,),
        (StepRangeLen(2, 0, 3), 1, 1), (0x01:0x03, 1, 1),
    ]
        @test same(cube[I...], dense[I...])
        @test same(collect(view(cube, I...)), collect(view(dense, I...)))
    end
    @test cube[lazy(Array(dense .> 99), "|b1")] == 100:210
    @test cube[end, begin, end-1] == dense[end, begin, end-1]
    @test lazy(dense[:, :, 1:1], "<i4")[2, :] == dense[2, :, 1]
    @test lazy(fill(2.5), "<f8")[] === 2.5
    @test collect(lazy(fill(2.5), "<f8")) == fill(2.5)
    @test sum(lazy(fill(2.5), "<f8")) == 2.5
end

@testset "random selections, and views of views" begin
    rng = Xoshiro(2)
    pick(n) = rand(rng, (rand(rng, 1:n):rand(rng, (-2, -1, 1, 3)):rand(rng, 1:n), rand(rng, 1:n, rand(rng, 0:4))))
    for _ in 1:300
        I = map(pick, size(dense))
        @test cube[I...] == dense[I...]
        isempty(dense[I...]) && continue
        J = map(pick, size(dense[I...]))
        @test view(cube, I...)[J...] == dense[I...][J...]
    end
    @test view(cube, 2, :, [1, 3]) isa ZWArray{Int32,2}
end

@testset "bad indices" begin
    for I in [
        (0, 1, 1), (-1, 1, 1), (6, 1, 1), (1:6, 1, 1), ([0], 1, 1), (trues(4), 1, 1), (211,), (1, 1), (1, 1, 1, 2),
        (trues(5, 7, 6),),
    ]
        @test_throws BoundsError cube[I...]
        @test_throws BoundsError view(cube, I...)
    end
    @test_throws ArgumentError cube[1.5, 1, 1]
    @test_throws Base.CanonicalIndexError cube[1, 1, 1] = 0
    @test_throws DimensionMismatch read!(cube, zeros(Int32, 6, 5), :, :, 1)
    @test read!(cube, zeros(Int32, 5, 6), :, :, 2) == dense[:, :, 2]
end

@testset "generic functions read in bulk" begin
    values = reshape(Float64.(1:6000), 20, 30, 10)
    a = lazy(values, "<f8")
    for f in [
        collect, Array, Array{Float32}, copy, vec, sum, maximum, extrema, findmax, argmin, reverse,
        x -> convert(Array, x), x -> sum(x; dims=2), x -> sum(abs2, x; init=1.0), x -> x .+ 1, x -> 2x, x -> x .* x,
        x -> map(sqrt, x), x -> [v for v in x], x -> count(>(9), x), x -> any(isnan, x), x -> x == values,
        x -> findall(>(9), x), x -> permutedims(x, (3, 1, 2)), x -> copyto!(similar(x), x), x -> (similar(x) .= x),
        x -> sum(view(x, :, 2:29, :)), x -> sum(view(x, values .> 5)), x -> Array(view(x, 2:5000)),
        x -> map(sum, eachslice(x; dims=3)), x -> sum(reshape(x, 600, 10); dims=1),
        x -> collect(view(reshape(x, 10, 600), 2:3, :)), x -> copy(view(x, 2:5000)), x -> replace(x, 7.0 => 0.0),
        x -> mapslices(sum, x; dims=1),
    ]
        @test same(f(a), f(values))
        Sys.islinux() && @test readcalls(() -> f(a)) < 100
    end
end

@testset "a large array is iterated in slabs" begin
    n = Zarrweave.SLAB_LENGTH ÷ 2
    metadata = (zarr_format=2, shape=(5, n), chunks=(1, n), dtype="|u1", fill_value=1)
    path = tempname(FOLDER)
    write(path, fill(0x03, n))
    a = Zarrweave.open(saved(Dict(".zarray" => metadata, "4.0" => (path,))); unpack=false)
    @test length(Zarrweave.slabs(a)) == 3
    @test sum(a) == 7n
    @test foldl(+, a; init=0) == 7n
end

@testset "element types" begin
    for (dtype, T) in [
        "|b1" => Bool, "|i1" => Int8, "<i2" => Int16, "<i4" => Int32, "<i8" => Int64, "|u1" => UInt8, "<u2" => UInt16,
        "<u4" => UInt32, "<u8" => UInt64, "<f2" => Float16, "<f4" => Float32, "<f8" => Float64, "<c8" => ComplexF32,
        "<c16" => ComplexF64, "<M8[s]" => Int64,
    ]
        values = rand(Xoshiro(3), T, 5)
        @test same(collect(lazy(values, dtype)), values)
    end
    @test lazy(hton.(Int16[1, -2]), ">i2") == [1, -2]
    @test occursin("[ms]", Zarrweave.dtype(lazy([1], "<M8[ms]")))

    function frombytes(dtype, bytes; metadata...)
        refs = references(bytes, "|u1")
        refs[".zarray"] = (; zarr_format=2, shape=(2,), chunks=(2,), dtype, metadata...)
        Zarrweave.open(saved(refs))
    end
    @test same(frombytes("|S3", Vector{UInt8}("a\0\0xyz"))[:], ["a", "xyz"])
    @test same(frombytes("<U2", collect(reinterpret(UInt8, UInt32['é', '🌍', 0, 0])))[:], ["é🌍", ""])
    @test frombytes([("a", "|u1"), ("b", "|u1")], UInt8[1, 0, 3, 4])[:] == [(1, 0), (3, 4)]
    @test frombytes("|V300", UInt8.((1:600) .% 7))[2] == (301:600) .% 7
    variable = UInt8[2, 0, 0, 0, 2, 0, 0, 0, 0xc3, 0xa9, 0, 0, 0, 0]
    @test same(frombytes("|O", variable; filters=[(id="vlen-utf8",)])[[2, 1]], ["", "é"])
    @test same(frombytes("|O", variable; filters=[(id="vlen-bytes",)])[1], [0xc3, 0xa9])
end
