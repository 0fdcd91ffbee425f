"""Whether to ventilate, and why: with a trusted reading, and without one."""
