include_guard()

# weft_embed(TARGET SYMBOL FILE) puts the file's bytes into the target, between SYMBOL_begin and SYMBOL_end.
function(weft_embed target symbol file)
  set(embedding ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  file(CONFIGURE OUTPUT ${embedding} @ONLY CONTENT [[
__asm__(".pushsection .rodata\n"
        ".balign 8\n"
        ".globl @symbol@_begin, @symbol@_end\n"
        ".hidden @symbol@_begin, @symbol@_end\n"
        "@symbol@_begin: .incbin \"@file@\"\n"
        "@symbol@_end:\n"
        ".popsection");
]])
  set_source_files_properties(${embedding} PROPERTIES OBJECT_DEPENDS ${file} COMPILE_OPTIONS -w
    SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${embedding})
endfunction()
