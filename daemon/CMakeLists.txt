# Each folder may use only the ones listed for it, so includes point one way.
spind_folder(spind_base base spdlog::spdlog Threads::Threads)
spind_folder(spind_collect collect spind_base)
target_link_libraries(spind_collect PRIVATE spind_bpf PkgConfig::LIBBPF)
spind_folder(spind_reader reader spind_base spind_catalog spind_reader_messages PkgConfig::ELFUTILS
             Zydis::Zydis LibLZMA::LibLZMA ZLIB::ZLIB)
spind_folder(spind_resolve resolve spind_collect spind_catalog spind_reader_messages)
spind_folder(spind_history history spind_resolve spind_profile)
spind_folder(spind_probe probe spind_history)
spind_folder(spind_counters counters spind_collect spind_profile)
target_link_libraries(spind_counters PRIVATE tomlplusplus::tomlplusplus)
spind_embed(spind_counters counters/tables.toml)
spind_folder(spind_jobs jobs spind_history spind_join)
spind_folder(spind_engine engine spind_probe spind_jobs spind_counters)
spind_folder(spind_config config spind_base spind_common)
target_link_libraries(spind_config PRIVATE tomlplusplus::tomlplusplus)
spind_folder(spind_serve serve spind_engine spind_config PkgConfig::SYSTEMD)
target_link_libraries(spind_serve PRIVATE spind_service spind_health grpc++_reflection PkgConfig::MUNGE PkgConfig::METRICS)

add_executable(spind main.cc)
target_link_libraries(spind PRIVATE spind_serve spind_reader CLI11::CLI11)
# Reflection needs the service's descriptor, which no code refers to.
target_link_libraries(spind PRIVATE -Wl,--whole-archive spind_service -Wl,--no-whole-archive)
spind_print(spind man/man8/spind.8 --man)
