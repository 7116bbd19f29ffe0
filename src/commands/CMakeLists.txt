weft_folder(commands PUBLIC weft_recording weft_outputs)
