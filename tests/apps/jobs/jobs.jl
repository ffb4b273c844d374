# jobs.jl KIND faulty|cured: an ordinary fault in Julia, with Julia's own timer where it has one.
const cured = ARGS[2] == "cured"

function garbage()
    cured && GC.enable(false)
    rows = [[[i], [i + 1]] for i in 1:3_000_000]
    println("{\"fault\": $(Base.gc_time_ns() / 1e9), \"rows\": $(length(rows))}")
end

function compiles()
    Base.cumulative_compile_timing(true)
    for size in 1:12
        Base.invokelatest(sum, map(sqrt, ntuple(float, cured ? 3 : size)) .* 2)
        Base.invokelatest(sort, [Base.invokelatest(ntuple, float, cured ? 3 : size)])
    end
    println("{\"fault\": $(Base.cumulative_compile_time_ns()[1] / 1e9)}")
end

function ticks()
    bodies = ones(500)
    move(part) = foreach(i -> bodies[i] = sqrt(bodies[i] + 1), part)
    for _ in 1:300_000
        cured ? move(1:500) : Threads.@threads for part in (1:250, 251:500) move(part) end
    end
end

getfield(Main, Symbol(ARGS[1]))()
