weft_unit_tests(export)
