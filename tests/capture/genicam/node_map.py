"""A real GenApi node map over a fake device: its features as XML, and a port to its registers."""

import struct

from genicam import genapi, gentl

_VALUE, _MAXIMUM, _LOCKED = 0, 8, 16
_STRIDE = 32


def description_xml(names, nodes_xml):
    listed = "".join(f"<pFeature>{name}</pFeature>" for name in names)
    return f"""<?xml version="1.0" encoding="utf-8"?>
<RegisterDescription ModelName="Fake" VendorName="heatlight" StandardNameSpace="None"
  SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0"
  MajorVersion="1" MinorVersion="0" SubMinorVersion="0"
  ProductGuid="8a7b1c52-0000-4000-8000-000000000001"
  VersionGuid="8a7b1c52-0000-4000-8000-000000000002"
  xmlns="http://www.genicam.org/GenApi/Version_1_1">
<Category Name="Root">{listed}</Category>
{nodes_xml}<Port Name="Device"/></RegisterDescription>"""


def _register(name, address, *, real=False, caching="NoCache"):
    tag, sign = ("FloatReg", "") if real else ("IntReg", "<Sign>Signed</Sign>")
    return (
        f'<{tag} Name="{name}"><Address>{address}</Address><Length>8</Length>'
        f"<AccessMode>RW</AccessMode><pPort>Device</pPort><Cachable>{caching}</Cachable>"
        f"{sign}<Endianess>LittleEndian</Endianess></{tag}>"
    )


def _feature_xml(name, node, address):
    value = f"<pValue>{name}_Value</pValue>"
    limits = f"{value}<Min>{node.low}</Min><pMax>{name}_Maximum</pMax>"
    entries = "".join(
        f'<EnumEntry Name="{entry}"><Value>{number}</Value></EnumEntry>'
        for number, entry in enumerate(node.entries)
    )
    body = {
        "Integer": f"{limits}<Inc>{node.step}</Inc>",
        "Float": limits,
        "Boolean": value,
        "Enumeration": entries + value,
        "Command": f"{value}<CommandValue>1</CommandValue>",
    }[node.kind]
    real = node.kind == "Float"
    # Cached, as on real cameras: a careless read-back sees only what it wrote.
    caching = "NoCache" if name.startswith("Chunk") else "WriteThrough"
    return (
        f'<{node.kind} Name="{name}"><pIsLocked>{name}_Locked</pIsLocked>{body}</{node.kind}>'
        + _register(f"{name}_Value", address + _VALUE, real=real, caching=caching)
        + _register(f"{name}_Maximum", address + _MAXIMUM, real=real)
        + _register(f"{name}_Locked", address + _LOCKED)
    )


class DevicePort(genapi.AbstractPort):
    def __init__(self, device):
        super().__init__()
        self._device, self._features = device, list(device.nodes.items())

    def is_open(self):
        return True

    def get_access_mode(self):
        return genapi.EAccessMode.RW

    def read(self, address, length):
        name, node, part = self._locate(address)
        if part == _LOCKED:
            return struct.pack("<q", bool(node.locked()))
        value = node.maximum if part == _MAXIMUM else self._device[name]
        if node.entries and part == _VALUE:
            value = node.entries.index(value)
        return struct.pack("<d" if node.kind == "Float" else "<q", value or 0)

    def write(self, address, data):
        name, node, _ = self._locate(address)
        (value,) = struct.unpack("<d" if node.kind == "Float" else "<q", data)
        if node.kind == "Command":
            self._device.execute(name)
        else:
            self._device[name] = node.entries[value] if node.entries else type(node.value)(value)

    def _locate(self, address):
        if not self._device.connected:
            raise gentl.IoException("Communication error")
        return *self._features[address // _STRIDE], address % _STRIDE


def node_map_of(device):
    features = enumerate(device.nodes.items())
    xml = "".join(_feature_xml(name, node, i * _STRIDE) for i, (name, node) in features)
    node_map = genapi.NodeMap()
    node_map.load_xml_from_string(description_xml(device.nodes, xml))
    node_map.connect(DevicePort(device), "Device")
    return node_map
