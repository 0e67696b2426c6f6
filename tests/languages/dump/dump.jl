using Zarrweave

temp = Zarrweave.open(ARGS[1])["temp"]
write(ARGS[2], Array{Float64}(temp), Array{Float64}(temp[2:2:end, 4, end:-7:1]))
