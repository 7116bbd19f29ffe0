weft_unit_tests(syscalls weft_export)
