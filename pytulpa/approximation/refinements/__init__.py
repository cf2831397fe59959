"""What improves on a normal at the mode. `dense_frames.py` and `conditional.py` say when each is used."""
