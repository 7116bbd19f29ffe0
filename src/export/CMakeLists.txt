weft_folder(export PUBLIC weft_analysis)
