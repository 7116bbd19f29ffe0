find_library(ZYDIS_LIBRARY Zydis REQUIRED)
weft_folder(patch PUBLIC weft_codegen PRIVATE ${ZYDIS_LIBRARY})
