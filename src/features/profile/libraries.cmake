find_library(PFM_LIBRARY pfm REQUIRED)
target_link_libraries(${feature} PRIVATE ${PFM_LIBRARY})
