"""Checks a script that makes its own captures: `cell.py` is the file to read first. Importing this needs no torch."""
