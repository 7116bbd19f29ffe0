weft_unit_tests(layout)
