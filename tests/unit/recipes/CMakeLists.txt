weft_unit_tests(recipes)
