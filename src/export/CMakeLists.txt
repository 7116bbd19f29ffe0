weft_folder(export PUBLIC weft_analysis PRIVATE fmt::fmt)
