"""The default method, `ddip`, and `direct`, which it starts from."""
