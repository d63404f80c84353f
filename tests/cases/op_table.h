// Kiln's table of ops is read in a file of its own, since its names clash with the suite's.
#pragma once

// Ends with NULL.
extern const char *const kiln_ops[];
