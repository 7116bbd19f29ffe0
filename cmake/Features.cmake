# weft_feature(FOLDER) makes a library of a feature's folder, with the BPF programs in its bpf/. A feature that
# needs more libraries names them in a file libraries.cmake.
function(weft_feature folder)
  cmake_path(GET folder FILENAME name)
  set(feature weft_feature_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${feature} STATIC ${sources})
  weft_batches(${feature})
  target_link_libraries(${feature} PUBLIC weft_commands weft_threads)
  weft_bpf_objects(${feature} ${folder})
  include(${folder}/libraries.cmake OPTIONAL)
endfunction()
