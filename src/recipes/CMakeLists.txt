weft_folder(recipes PUBLIC weft_recording weft_syscalls)
weft_bpf_objects(weft_recipes)
