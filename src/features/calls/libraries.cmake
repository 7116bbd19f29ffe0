find_package(asmjit REQUIRED)
target_link_libraries(${feature} PRIVATE asmjit::asmjit)
