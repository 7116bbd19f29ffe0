weft_unit_tests(recording)
