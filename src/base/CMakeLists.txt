weft_folder(base PUBLIC weft_error PRIVATE fmt::fmt Threads::Threads)
