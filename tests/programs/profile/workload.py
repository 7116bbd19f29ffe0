"""Imports, parsing, sorting and arithmetic, so that the interpreter's stacks are deep and varied."""

import argparse  # noqa: F401
import ast
import asyncio  # noqa: F401
import inspect
import json
import re
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


source = inspect.getsource(json.decoder)
while time.process_time() < float(sys.argv[1]):
    fibonacci(22)
    words = re.findall(r"\w+", ast.dump(ast.parse(source)))
    json.loads(json.dumps({word: [index, word.upper()] for index, word in enumerate(sorted(words, key=len))}))
print(time.monotonic())
