# workload(NAME SOURCE FLAGS...): built as users' programs are, with no frame pointers.
function(workload name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -O2 -Wall -Werror -fomit-frame-pointer ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/workloads)
endfunction()

workload(blas blas.c)
workload(busy busy.c -s)
workload(busy_unoptimised busy.c -s -O0)
workload(chain chain.c -g)
workload(churn churn.c)
workload(crowd crowd.c)
workload(faults faults.c -fopenmp -g)
workload(hangs hangs.c -g)
workload(jit jit.c -g)
workload(lives lives.c)
workload(loops loops.c -g -O3)
workload(maze maze.c)
workload(paged_out paged_out.c)
workload(spin spin.c -s)
workload(spin_static spin.c -s -static)
workload(spin_unoptimised spin.c -s -O0)
workload(states states.c)
workload(timed timed.cc -g)
workload(turns turns.c -fopenmp)
workload(usage usage.c)

set(reference_blas /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas/libblas.a)
workload(blas_static blas_static.c -no-pie)
target_link_options(blas_static PRIVATE -Wl,-u,dgemm_)
target_link_libraries(blas_static PRIVATE ${reference_blas})

workload(escapes escapes.cc)
target_link_libraries(escapes PRIVATE /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openblas-pthread/libopenblas.so.0)
workload(escapes_static escapes.cc -static)
target_link_libraries(escapes_static PRIVATE ${reference_blas})
workload(narrow narrow.c -m32 -static -nostdlib -fno-pie)

# Wheels rename OpenBLAS's 64-bit interface. This is Debian's reference ILP64 BLAS, renamed alike.
set(wide_blas /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas64/libblas64)
add_custom_command(
  OUTPUT renamed.a
  COMMAND ${CMAKE_OBJCOPY} --redefine-sym dgemm_=scipy_dgemm_64_ --redefine-sym ddot_=scipy_ddot_64_
          --redefine-sym cblas_ddot=scipy_cblas_ddot64_ ${wide_blas}.a renamed.a
  COMMAND ${CMAKE_AR} d renamed.a xerbla.o)
add_custom_command(
  OUTPUT ${PROJECT_BINARY_DIR}/workloads/librenamed.so
  COMMAND ${CMAKE_C_COMPILER} -shared -o ${PROJECT_BINARY_DIR}/workloads/librenamed.so
          -Wl,-u,scipy_dgemm_64_,-u,scipy_cblas_ddot64_ renamed.a ${wide_blas}.so.3
  DEPENDS renamed.a blas)
add_custom_target(renamed_blas ALL DEPENDS ${PROJECT_BINARY_DIR}/workloads/librenamed.so)

workload(stacks stacks.c -g)
workload(jumping_blas jumping_blas.c)

# The tests choose other builds of these runtimes with LD_PRELOAD or LD_LIBRARY_PATH.
workload(team team.c -fopenmp -g)
workload(arena arena.cc)
target_link_libraries(arena PRIVATE tbb)
foreach(mpi ompi mpich)
  pkg_check_modules(${mpi} REQUIRED ${mpi})
  workload(ranks_${mpi} ranks.c -g -fopenmp)
  target_include_directories(ranks_${mpi} SYSTEM PRIVATE ${${mpi}_INCLUDE_DIRS})
  list(GET ${mpi}_LINK_LIBRARIES 0 library)
  target_link_libraries(ranks_${mpi} PRIVATE ${library})
endforeach()
