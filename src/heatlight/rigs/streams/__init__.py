"""One thread for each camera, and the frames that it hands on, singly or in pairs."""
