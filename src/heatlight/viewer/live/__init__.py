"""The open rig: its pictures, its shutter and its calibration."""
