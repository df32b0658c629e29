"""Time every call on inputs of odd shapes, beside what its cost on a usual input predicts.

shapes.py    the inputs
jobs.py      how a call joins the sweep, and how its bytes are counted
calls/       the calls, a file for each family
left_out.py  the public names that are not timed, and why
timing.py    times the cells: a cell is one call on one shape
model.py     predicts each cell's time
report.py    prints the results, and puts them into the docs
"""
