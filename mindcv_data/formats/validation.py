"""Puts what pydantic found wrong in an index into words."""

import pydantic


def first_complaint(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}"
