# Fails if a file in ROOT/FOLDER includes a project header that is neither in FOLDER nor starts with
# one of the paths in ALLOWED. The build runs it for every folder; see folders.cmake.
file(GLOB files RELATIVE ${ROOT} ${ROOT}/${FOLDER}/*.cc ${ROOT}/${FOLDER}/*.h)
list(APPEND ALLOWED ${FOLDER}/)
list(JOIN ALLOWED | pattern)
foreach(file IN LISTS files)
  file(STRINGS ${ROOT}/${file} lines REGEX "^#include [\"<]((bpf|client|daemon|lib|tests)/|.*\\.\\./)")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include .([^\">]+).*" "\\1" header "${line}")
    # libbpf's headers also start with bpf/, but they are not in this repository.
    if(header MATCHES "\\.\\./" OR (EXISTS ${ROOT}/${header} AND NOT header MATCHES "^(${pattern})"))
      message(SEND_ERROR "${file} includes ${header}, which ${FOLDER} may not use. "
                         "Move the code, or add its folder to USES in CMakeLists.txt.")
    endif()
  endforeach()
endforeach()
