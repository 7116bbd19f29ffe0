weft_folder(gdb PUBLIC weft_recording weft_outputs)
