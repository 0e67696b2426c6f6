using Random, Test, Zarrweave

include("fixtures.jl")

@testset "Zarrweave" begin
    @test isempty(detect_ambiguities(Zarrweave))
    include("indexing.jl")
    include("nodes.jl")
    include("process.jl")
end
