# fuzzer(NAME RUNS LIBS...): in the fuzzers' own build, a short seeded run. Elsewhere it is only
# compiled, for the linters.
function(fuzzer name runs)
  if(NOT SPIND_FUZZ)
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    return()
  endif()
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} -fsanitize=fuzzer,address,undefined)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} -max_len=65536 -timeout=20
           -verbosity=0 -seed_inputs=$<TARGET_FILE:fuzz_seed>)
endfunction()

if(SPIND_FUZZ)
  add_library(fuzz_seed SHARED seed.c)
  target_compile_options(fuzz_seed PRIVATE -O2 -g)
  target_link_options(fuzz_seed PRIVATE -nostartfiles LINKER:-z,noseparate-code)
endif()

fuzzer(elf 6000 spind_reader)
fuzzer(job_memory 40000 spind_reader spind_resolve)
