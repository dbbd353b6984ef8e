"""VT-Intrinsic as published (arXiv:2509.10388): its labels, losses, networks and solver."""
