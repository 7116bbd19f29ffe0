weft_unit_tests(kernel)
