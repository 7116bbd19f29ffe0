# Agent bytecode is compiled in `lang`, but running it takes both code generators and the kernel.
add_library(weft_agent INTERFACE)
target_link_libraries(weft_agent INTERFACE weft_kernel)
weft_unit_tests(agent weft_body_runner)
