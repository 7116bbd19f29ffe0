add_subdirectory(c)
weft_folder(error PUBLIC fmt::fmt PRIVATE weft_errors_objects)
