"""From files as people really have them to tracks: one channel of one node, in canonical names and units."""
