"""Reading files into rooms. `gather` runs the first five steps.

1. `sources` finds the files, through folders and zips.
2. `formats` reads each as tables of text (`tables`), and `delimited` does so for CSV.
3. `times` gives each row its moment, with the help of `stamps` and `zones`.
4. `columns` finds each column's role, and `series` splits the table into one series per device and quantity.
5. `reader` makes each series a track (`tracks`), with its node (`devices`) and values (`numbers`, `status`).
   `choice` leaves out those that are not the room's readings.
6. `nodes` joins a room's tracks, once `one_sensor` has checked them.
"""
