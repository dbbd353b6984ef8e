"""Sorting users' files into shots."""
