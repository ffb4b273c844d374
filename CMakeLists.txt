cmake_minimum_required(VERSION 3.22)
project(spind VERSION 0.1.0 LANGUAGES C CXX)

option(SPIND_TESTS "Build the tests" OFF)
option(SPIND_FUZZ "Build only the fuzzers; needs clang++" OFF)
option(SPIND_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Protobuf REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(zydis REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(LIBBPF REQUIRED IMPORTED_TARGET libbpf>=1.0)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libelf libdw)

add_library(spind_options INTERFACE)
target_include_directories(spind_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(spind_options INTERFACE SPIND_VERSION="${PROJECT_VERSION}")
target_compile_options(spind_options INTERFACE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                       -fstack-protector-strong $<$<BOOL:${SPIND_WERROR}>:-Werror>)
target_link_options(spind_options INTERFACE LINKER:--as-needed)
target_link_libraries(spind_options INTERFACE absl::any_invocable absl::flat_hash_map
                      absl::flat_hash_set absl::statusor absl::strings fmt::fmt)

# spind_folder(NAME DIR LIBS...): one library from the sources in DIR, which may use only LIBS.
# They are compiled as one unit, since the libraries' headers are most of the build's time.
function(spind_folder name dir)
  file(GLOB sources CONFIGURE_DEPENDS ${dir}/*.cc)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC spind_options ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# spind_embed(TARGET FILE): lets TARGET include FILE's text, as a string, from FILE.inc.
function(spind_embed target file)
  file(READ ${file} text)
  file(CONFIGURE OUTPUT ${file}.inc CONTENT "R\"embedded(@text@)embedded\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# spind_print(PROGRAM FILE ARGUMENTS...): keeps what the program prints as FILE, under share/.
function(spind_print program file)
  get_filename_component(folder ${PROJECT_BINARY_DIR}/share/${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(TARGET ${program} POST_BUILD COMMAND ${program} ${ARGN} > ${PROJECT_BINARY_DIR}/share/${file})
endfunction()

if(SPIND_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG")
  target_compile_options(spind_options INTERFACE -fsanitize=fuzzer-no-link,address,undefined
                         -fno-sanitize-recover=all)
  set(only_if_needed EXCLUDE_FROM_ALL)
endif()

enable_testing()
foreach(folder bpf proto daemon client)
  add_subdirectory(${folder} ${only_if_needed})
endforeach()
if(SPIND_TESTS)
  add_subdirectory(tests)
endif()
if(SPIND_TESTS OR SPIND_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
