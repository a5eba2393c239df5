"""The ways in which people's editors save one Python file."""

import codecs

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "form feed": lambda text: ("\f\n" + text).encode(),
    "latin-1": lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
}
