weft_unit_tests(features)
