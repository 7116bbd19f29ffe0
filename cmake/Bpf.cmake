# BPF C is compiled when weft is built, and goes into the program: users need no compiler or kernel headers.
find_program(WEFT_BPF_COMPILER NAMES clang-16 clang REQUIRED)

# weft_bpf_objects(TARGET FOLDER) compiles each FOLDER/bpf/NAME.bpf.c. WEFT_BPF_OBJECT(NAME) reaches it.
function(weft_bpf_objects target folder)
  if(WEFT_BPF_COMPILER MATCHES "-16$")
    set(werror ${WEFT_WERROR})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/bpf/*.bpf.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.bpf.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d VERBATIM
      COMMAND ${WEFT_BPF_COMPILER} -target bpf -mcpu=v3 -ffreestanding -O2 -g -Wall ${werror} -D__TARGET_ARCH_x86
              -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
              -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
              -ffile-prefix-map=${PROJECT_SOURCE_DIR}/= -MD -MF ${object}.d -c ${source} -o ${object})
    weft_embed(${target} weft_bpf_${name} ${object})
  endforeach()
endfunction()
