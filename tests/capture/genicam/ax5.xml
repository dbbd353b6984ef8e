<?xml version="1.0" encoding="utf-8"?>
<!-- Makes Aravis's fake camera look like an Ax5. Registers from 0x400 are plain storage. -->
<RegisterDescription ModelName="AX5" VendorName="heatlight" StandardNameSpace="None"
  SchemaMajorVersion="1" SchemaMinorVersion="1" SchemaSubMinorVersion="0"
  MajorVersion="1" MinorVersion="0" SubMinorVersion="0"
  ProductGuid="8a7b1c52-0000-4000-8000-000000000003"
  VersionGuid="8a7b1c52-0000-4000-8000-000000000004"
  xmlns="http://www.genicam.org/GenApi/Version_1_1">
  <Category Name="Root"><pFeature>PayloadSize</pFeature><pFeature>NUCAction</pFeature></Category>
  <Integer Name="Width"><pValue>WidthRegister</pValue><Min>1</Min><Max>2048</Max></Integer>
  <Integer Name="Height"><pValue>HeightRegister</pValue><Min>1</Min><Max>2048</Max></Integer>
  <Command Name="AcquisitionStart"><pValue>AcquisitionRegister</pValue><CommandValue>1</CommandValue></Command>
  <Command Name="AcquisitionStop"><pValue>AcquisitionRegister</pValue><CommandValue>0</CommandValue></Command>
  <Command Name="NUCAction"><pValue>NUCActionRegister</pValue><CommandValue>1</CommandValue></Command>
  <IntSwissKnife Name="PayloadSize">
    <pVariable Name="W">Width</pVariable><pVariable Name="H">Height</pVariable>
    <Formula>W * H * 2</Formula>
  </IntSwissKnife>
  <Enumeration Name="PixelFormat">
    <EnumEntry Name="Mono8"><Value>0x01080001</Value></EnumEntry>
    <EnumEntry Name="Mono16"><Value>0x01100007</Value></EnumEntry>
    <pValue>PixelFormatRegister</pValue>
  </Enumeration>
  <Enumeration Name="CMOSBitDepth">
    <EnumEntry Name="bit8bit"><Value>0</Value></EnumEntry>
    <EnumEntry Name="bit14bit"><Value>3</Value></EnumEntry>
    <pValue>CMOSBitDepthRegister</pValue>
  </Enumeration>
  <Enumeration Name="TemperatureLinearMode">
    <EnumEntry Name="Off"><Value>0</Value></EnumEntry>
    <EnumEntry Name="On"><Value>1</Value></EnumEntry>
    <pValue>TemperatureLinearModeRegister</pValue>
  </Enumeration>
  <Enumeration Name="TemperatureLinearResolution">
    <EnumEntry Name="Low"><Value>0</Value></EnumEntry>
    <EnumEntry Name="High"><Value>1</Value></EnumEntry>
    <pValue>TemperatureLinearResolutionRegister</pValue>
  </Enumeration>
  <Enumeration Name="NUCMode">
    <EnumEntry Name="Automatic"><Value>0</Value></EnumEntry>
    <EnumEntry Name="Manual"><Value>1</Value></EnumEntry>
    <pValue>NUCModeRegister</pValue>
  </Enumeration>
  <IntReg Name="WidthRegister">
    <Address>0x100</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="HeightRegister">
    <Address>0x104</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="AcquisitionRegister">
    <Address>0x124</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="NUCActionRegister">
    <Address>0x410</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="PixelFormatRegister">
    <Address>0x128</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="CMOSBitDepthRegister">
    <Address>0x400</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="TemperatureLinearModeRegister">
    <Address>0x404</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="TemperatureLinearResolutionRegister">
    <Address>0x408</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <IntReg Name="NUCModeRegister">
    <Address>0x40c</Address><Length>4</Length><AccessMode>RW</AccessMode><pPort>Device</pPort>
    <Sign>Unsigned</Sign><Endianess>BigEndian</Endianess>
  </IntReg>
  <Port Name="Device"/>
</RegisterDescription>
