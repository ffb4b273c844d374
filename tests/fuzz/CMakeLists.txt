# fuzzer(NAME RUNS SEEDS LIBS...): in the fuzzers' own build, a short seeded run. Elsewhere it is only
# compiled, for the linters.
function(fuzzer name runs seeds)
  if(NOT SPIND_FUZZ)
    add_library(fuzz_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cc)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    return()
  endif()
  add_executable(fuzz_${name} ${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} -fsanitize=fuzzer,address,undefined)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} -max_len=65536 -timeout=20
           -verbosity=0 -seed_inputs=${seeds})
endfunction()

if(SPIND_FUZZ)
  add_library(fuzz_seed SHARED seed.c)
  target_compile_options(fuzz_seed PRIVATE -O2 -g)
  target_link_options(fuzz_seed PRIVATE -nostartfiles LINKER:-z,noseparate-code)
endif()

set(profile ${PROJECT_SOURCE_DIR}/tests/formats/v1.profile)
file(GLOB typed typed/* ../e2e/jobs/*.toml ${PROJECT_SOURCE_DIR}/deploy/spind.toml)
list(JOIN typed , typed)

fuzzer(elf 6000 $<TARGET_FILE:fuzz_seed> daemon_reader)
fuzzer(jit 3000 $<TARGET_FILE:fuzz_seed> daemon_reader)
fuzzer(job_memory 40000 $<TARGET_FILE:fuzz_seed> daemon_reader daemon_resolve)
fuzzer(profile 1500 ${profile} client_export client_compare lib_join)
target_compile_definitions(fuzz_profile PRIVATE SEED_PROFILE="${profile}")
fuzzer(typed 30000 ${typed} client_input lib_catalog daemon_config daemon_counters)
