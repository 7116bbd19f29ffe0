find_package(ZLIB REQUIRED)

weft_folder(outputs PUBLIC weft_analysis PRIVATE fmt::fmt ZLIB::ZLIB)
target_include_directories(weft_outputs SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

# The page is one file, with its style and its scripts inside.
set(page_scripts page/common.js page/tables.js page/timeline.js page/flame.js page/main.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/page.css ${page_scripts})
file(READ page/page.css page_style)
foreach(script ${page_scripts})
  file(READ ${script} text)
  string(APPEND page_script "${text}")
endforeach()
configure_file(page/page.html.in page.html @ONLY)
weft_embed(weft_outputs weft_embedded_page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
