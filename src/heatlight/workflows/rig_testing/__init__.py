"""`heatlight rig test`: a guided check that measures what we can only guess of a user's rig."""
