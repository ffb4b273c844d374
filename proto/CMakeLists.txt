find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# spind_proto(TARGET FILE [GRPC]): a library from FILE.proto.
function(spind_proto target file)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  # With the header unlisted, what includes it would be rebuilt one build too late.
  set(sources ${out}/${file}.pb.cc ${out}/${file}.pb.h)
  set(flags --cpp_out=${out})
  if("GRPC" IN_LIST ARGN)
    list(APPEND sources ${out}/${file}.grpc.pb.cc ${out}/${file}.grpc.pb.h)
    list(APPEND flags --grpc_out=${out} --plugin=protoc-gen-grpc=${GRPC_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${sources}
    COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} ${flags} ${file}.proto
    DEPENDS ${file}.proto)
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)
endfunction()

spind_proto(spind_profile spind/v1/profile)
spind_proto(spind_queries spind/v1/queries)
spind_proto(spind_service spind/v1/service GRPC)
spind_proto(spind_health grpc/health/v1/health GRPC)
spind_proto(spind_pprof spind/internal/pprof)
spind_proto(spind_reader_messages spind/internal/reader)
target_link_libraries(spind_health PUBLIC PkgConfig::GRPC)
target_link_libraries(spind_queries PUBLIC spind_profile)
target_link_libraries(spind_service PUBLIC spind_queries PkgConfig::GRPC)
spind_proto(spind_comparison spind/v1/comparison)
target_link_libraries(spind_comparison PUBLIC spind_profile)
