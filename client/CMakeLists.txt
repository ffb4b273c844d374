# Each folder may use only the ones listed for it, so includes point one way.
spind_folder(spinctl_input input spind_profile absl::time ZLIB::ZLIB)
spind_folder(spinctl_connection connection spind_queries)
target_link_libraries(spinctl_connection PRIVATE spind_service)
spind_folder(spinctl_views views spind_common spind_queries spind_comparison nlohmann_json::nlohmann_json)
spind_folder(spinctl_compare compare spind_common spind_comparison)
spind_folder(spinctl_commands commands spind_analyze spind_diagnose spinctl_compare spinctl_input spinctl_connection spinctl_views)

add_executable(spinctl main.cc command_line.cc)
target_link_libraries(spinctl PRIVATE spinctl_commands CLI11::CLI11)
