"""Rebuilds the network's weights from simulated physics alone. It is not installed."""
