"""What is taken from the streams: a shot, a burst, a transient, a dark frame, a grey card."""
