"""The stored shots: finding, opening and decomposing them."""
