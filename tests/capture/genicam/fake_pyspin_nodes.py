"""The fake PySpin's node maps."""

from types import SimpleNamespace

KINDS = ("Integer", "Float", "Boolean", "String", "Enumeration", "Command")


class SpinnakerException(Exception):
    errorcode = -1001


def fail(code, text):
    error = SpinnakerException(f"Spinnaker: {text}. [{code}]")
    error.errorcode = code
    raise error


class NodeMap:
    def __init__(self, owner):
        self.owner = owner

    def check_connected(self):
        if not self.owner.connected:
            fail(-1010, "error reading from the device")

    def GetNode(self, name):
        return BaseNode(self, name) if name in self.owner.nodes else None

    def GetNodes(self):
        return [self.GetNode(name) for name in self.owner.nodes]


class BaseNode:
    """It has no value until it is wrapped in the pointer of its own kind."""

    def __init__(self, node_map, name):
        self.map, self.name, self.node = node_map, name, node_map.owner.nodes[name]

    def GetName(self):
        return self.name

    def IsFeature(self):
        return True

    def GetPrincipalInterfaceType(self):
        is_text = self.node.kind == "Enumeration" and not self.node.entries
        return KINDS.index("String" if is_text else self.node.kind)


class Pointer(BaseNode):
    def __init__(self, base):
        super().__init__(base.map, base.name)
        if KINDS[base.GetPrincipalInterfaceType()] != type(self).__name__:
            fail(-2005, "feature not present (reference not valid)")

    def _read(self, verify=False, ignore_cache=False):
        if ignore_cache:
            self.map.check_connected()
        return self.map.owner[self.name]

    def _write(self, value):
        self.map.check_connected()
        if self.node.locked():
            fail(-2006, "node is not writable")
        self.map.owner[self.name] = value


class String(Pointer):
    GetValue = Pointer._read


class Boolean(Pointer):
    GetValue = Pointer._read

    def SetValue(self, value):
        if type(value) is not bool:
            raise TypeError("argument 2 of type 'bool'")
        self._write(value)


class Float(Pointer):
    GetValue = Pointer._read

    def GetMin(self):
        return self.node.low

    def GetMax(self):
        return self.node.maximum

    def SetValue(self, value):
        if not self.GetMin() <= value <= self.GetMax():
            fail(-2002, f"value {value} is out of range")
        self._write(value)


class Integer(Float):
    def GetInc(self):
        return self.node.step

    def SetValue(self, value):
        if type(value) is not int:
            raise TypeError("argument 2 of type 'int64_t'")
        if (value - self.GetMin()) % self.GetInc():
            fail(-2002, f"value {value} is off the increment")
        super().SetValue(value)


class Enumeration(Pointer):
    def GetEntries(self):
        return [SimpleNamespace(entry=self.GetEntryByName(name)) for name in self.node.entries]

    def GetEntryByName(self, name):
        if name not in self.node.entries:
            return None
        number = 100 + self.node.entries.index(name)
        return SimpleNamespace(GetSymbolic=lambda: name, GetValue=lambda: number)

    def GetCurrentEntry(self, *flags):
        return self.GetEntryByName(self._read(*flags))

    def SetIntValue(self, number):
        self._write(self.node.entries[number - 100])


class Command(Pointer):
    def Execute(self):
        self.map.check_connected()
        self.map.owner.execute(self.name)


NODE_API = {
    **{f"intfI{kind}": number for number, kind in enumerate(KINDS)},
    **{f"C{kind}Ptr": globals()[kind] for kind in KINDS},
    "CEnumEntryPtr": lambda base: base.entry,
    "IsAvailable": lambda node: node is not None,
    "IsReadable": lambda node: node.node.kind != "Command",
    "IsWritable": lambda node: not node.node.locked(),
}
