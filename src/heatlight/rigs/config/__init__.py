"""Rig files and presets: what they hold, how they are read, and their mistakes explained."""
