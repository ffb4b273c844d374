# Each source folder is one library, and declares which other folders it may include.

# The headers in bpf/ that are shared with the daemon. The rest compile only for the kernel.
set_property(GLOBAL PROPERTY includes_of_bpf bpf/abi/ bpf/unwind.h)

# spind_uses(TARGET FOLDER USED...): links TARGET with the USED folders. The build fails if a file
# in FOLDER includes anything but those folders, and what they may include in turn.
function(spind_uses target folder)
  set(allowed)
  foreach(used IN LISTS ARGN)
    get_property(more GLOBAL PROPERTY includes_of_${used})
    if(NOT more)
      message(FATAL_ERROR "${folder} uses ${used}. Declare that folder before it.")
    endif()
    list(APPEND allowed ${more})
    if(used STREQUAL bpf)
      target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/bpf/arch/${SPIND_ARCH})
    else()
      string(REPLACE / _ library ${used})
      target_link_libraries(${target} PUBLIC ${library})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(GLOBAL PROPERTY includes_of_${folder} ${folder}/ ${allowed})

  set(check ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc ${PROJECT_SOURCE_DIR}/${folder}/*.h)
  add_custom_command(
    OUTPUT ${target}.checked
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFOLDER=${folder} "-DALLOWED=${allowed}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${target}.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}.checked)
endfunction()

# spind_folder(FOLDER [USES FOLDER...] [PUBLIC LIBRARY...] [PRIVATE LIBRARY...]): builds a folder
# such as daemon/base into the library daemon_base. Its files are compiled as one unit, because
# parsing other projects' headers takes most of the build's time.
function(spind_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "USES;PUBLIC;PRIVATE")
  string(REPLACE / _ target ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  foreach(arch IN LISTS SPIND_ARCHES)
    if(NOT arch STREQUAL SPIND_ARCH)
      list(FILTER sources EXCLUDE REGEX "_${arch}\\.cc$")
    endif()
  endforeach()
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC spind_options ${given_PUBLIC} PRIVATE ${given_PRIVATE})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SPIND_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  spind_uses(${target} ${folder} ${given_USES})
endfunction()
