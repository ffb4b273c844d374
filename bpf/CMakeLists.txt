# Compiles the programs, links them into one object and wraps that in a skeleton header.
find_program(BPF_CLANG NAMES clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin /sbin REQUIRED)

set(objects)
foreach(name state sched process sample parked lent calls timers)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c)
  add_custom_command(
    OUTPUT ${name}.bpf.o
    COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -Wall
            $<$<BOOL:${SPIND_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}
            -I${CMAKE_CURRENT_SOURCE_DIR}/arch/${SPIND_ARCH} -idirafter /usr/include/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu
            -MD -MF ${name}.bpf.d -c ${source} -o ${name}.bpf.o
    DEPENDS ${source}
    DEPFILE ${name}.bpf.d
    COMMAND_EXPAND_LISTS)
  list(APPEND objects ${name}.bpf.o)
endforeach()

add_custom_command(
  OUTPUT spind.skel.h
  COMMAND ${BPFTOOL} gen object spind.bpf.o ${objects}
  COMMAND ${BPFTOOL} gen skeleton spind.bpf.o name spind_bpf > spind.skel.h
  DEPENDS ${objects})
add_custom_target(bpf_skeleton DEPENDS spind.skel.h)

add_library(spind_bpf INTERFACE)
add_dependencies(spind_bpf bpf_skeleton)
target_include_directories(spind_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
