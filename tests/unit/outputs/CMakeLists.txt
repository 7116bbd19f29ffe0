weft_unit_tests(outputs)
