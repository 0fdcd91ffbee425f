"""The sharer, which answers a room with the weights of the others, and the room's end of that."""
