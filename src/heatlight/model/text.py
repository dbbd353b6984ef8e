"""Text that came from outside: a file's name, a tag, a device's own words."""


def printable(text: object, *, instead: str = "?") -> str:
    """`text` with `instead` for each code that a terminal would obey or that JSON cannot hold."""
    return "".join(letter if letter.isprintable() else instead for letter in str(text))
