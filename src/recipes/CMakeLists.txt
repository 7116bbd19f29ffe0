weft_folder(recipes PUBLIC weft_recording weft_syscalls)
find_library(PFM_LIBRARY pfm REQUIRED)
target_link_libraries(weft_recipes PRIVATE ${PFM_LIBRARY})
weft_bpf_objects(weft_recipes)
