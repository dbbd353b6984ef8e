"""A pytest plugin. pyserial's list of ports needs a function that Wine 8 does not have."""

import sys
from types import SimpleNamespace

sys.modules["serial.tools.list_ports_windows"] = SimpleNamespace(comports=list)
