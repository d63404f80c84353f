// Kiln's tables are read in a file of their own, since their names clash with the suite's.
#pragma once

// Each ends with nullptr.
extern const char *const kiln_ops[];
extern const char *const kiln_formats[];
