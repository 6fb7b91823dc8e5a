"""Every guess about a root: its format, the files of each split, the columns with their kinds, and the classes.

`finding` gives a split's Records, and `split` says what their columns are. `siblings` finds the root's other splits, so
that `numbering` gives all of them the same classes and `overlap` stops at a file in two. `opening` runs these in turn.
"""
