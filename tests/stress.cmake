# The runs that look for wrong answers and crashes under stress.
